#include "calibrate/samples.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/io/file.h"
#include "base/io/npy.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "base/text.h"
#include "calibrate/npz.h"

namespace ingot::calibration {
namespace {

namespace fs = std::filesystem;

/// Hidden files are what macOS leaves beside those that it copies.
bool is_sample_file(const fs::path& path) {
  const std::string extension = to_lower(path.extension().string());
  return (extension == ".npy" || extension == ".npz") && !path.filename().string().starts_with('.');
}

std::vector<std::string> list_samples(const std::string& path) {
  std::error_code failure;
  if (!fs::is_directory(path, failure)) return {path};
  std::vector<std::string> files;
  for (fs::directory_iterator entry(path, failure), end; !failure && entry != end; entry.increment(failure)) {
    if (is_sample_file(entry->path())) files.push_back(entry->path().string());
  }
  const std::string place = "folder " + quote(path);
  if (failure) throw Error(Code::io, "cannot list it: " + failure.message(), place, "check its permissions");
  if (files.empty()) {
    throw Error(Code::invalid_argument, "it holds no .npy or .npz samples", place,
                "save each sample there with numpy.save, or with numpy.savez for several inputs");
  }
  std::ranges::sort(files);
  return files;
}

std::string input_names(const std::vector<TensorInfo>& inputs) {
  return join(inputs, ", ", [](const TensorInfo& input) { return quote(input.name); });
}

Tensors read_sample(const std::string& path, const std::vector<TensorInfo>& inputs) {
  const Bytes bytes = read_file(path);
  std::vector<std::pair<std::string, Tensor>> arrays;
  if (is_npy(bytes.text())) {
    arrays.emplace_back("arr_0", read_npy(bytes.text()));
  } else if (is_npz(bytes.text())) {
    arrays = read_npz(bytes.text());
  } else {
    fail(Code::invalid_argument, Remedy{"save it with numpy.save or numpy.savez"}, "it is neither .npy nor .npz");
  }
  if (arrays.size() == 1 && inputs.size() > 1) {
    fail(Code::invalid_argument, Remedy{"save them together with numpy.savez, under their names"},
         "it holds one array, and the model takes {}", input_names(inputs));
  }
  Tensors sample;
  for (size_t k = 0; k < arrays.size(); ++k) {
    const bool goes_by_place =
        arrays.size() == inputs.size() && (inputs.size() == 1 || arrays[k].first == fmt::format("arr_{}", k));
    sample[goes_by_place ? inputs[k].name : arrays[k].first] = arrays[k].second;
  }
  return sample;
}

/// A wider float or integer is narrowed. Integers for a float input would be an image that was not normalised.
Tensor with_type(const Tensor& given, DataType type) {
  if (given.type() == type) return given;
  if (is_float(given.type()) != is_float(type)) {
    fail(Code::invalid_argument, Remedy{"prepare the samples just as the inputs of a real run"},
         "it must be {}, but {} was given", to_string(type), to_string(given.type()));
  }
  return converted(given, type);
}

void refuse_nan(const Tensor& tensor) {
  for (int64_t position = 0, count = is_float(tensor.type()) ? tensor.element_count() : 0; position < count;
       ++position) {
    // A mask may hold infinities. One that reaches a layer is refused there.
    if (!std::isnan(element_at(tensor, position).real())) continue;
    fail(Code::invalid_argument, Remedy{"repair the sample, or leave it out"}, "its element {} is NaN", position);
  }
}

/// Adds the batch axis if that is all that is missing. The first axis may hold several of the input's batches.
Tensor with_shape(const Tensor& given, const TensorInfo& input) {
  Shape shape = given.shape();
  if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == input.shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const int64_t size = input.shape[axis].size;
    fits = size < 0 || shape[axis] == size || (axis == 0 && size > 0 && shape[0] > 0 && shape[0] % size == 0);
  }
  if (fits) return given.reshaped(shape);
  const auto dimension_text = [](const Dimension& dim) { return dim.size < 0 ? dim.name : std::to_string(dim.size); };
  fail(Code::invalid_argument, Remedy{"prepare the samples just as the inputs of a real run"},
       "its shape is {}, but the model takes [{}]", shape_text(given.shape()), join(input.shape, ", ", dimension_text));
}

Tensors fitted(const Tensors& given, const std::vector<TensorInfo>& inputs) {
  Tensors sample;
  for (const TensorInfo& input : inputs) {
    const auto tensor = given.find(input.name);
    if (tensor == given.end()) {
      fail(Code::invalid_argument, Remedy{"name its tensors " + input_names(inputs)}, "it has nothing for input {}",
           quote(input.name));
    }
    try {
      refuse_nan(tensor->second);
      sample[input.name] = with_shape(with_type(tensor->second, input.type), input);
    } catch (const Error& error) {
      fail(error.code(), Remedy{error.remedy()}, "input {}: {}", quote(input.name), error.cause());
    }
  }
  return sample;
}

std::deque<Tensors> cut_into_batches(const Tensors& sample, const std::vector<TensorInfo>& inputs) {
  const auto batches_in = [&](const TensorInfo& input) {
    const bool is_fixed = !input.shape.empty() && input.shape[0].size > 0;
    return is_fixed ? sample.at(input.name).shape()[0] / input.shape[0].size : 1;
  };
  std::deque<Tensors> batches(inputs.empty() ? 1 : batches_in(inputs[0]));
  for (const TensorInfo& input : inputs) {
    if (batches_in(input) != std::ssize(batches)) {
      fail(Code::invalid_argument, Remedy{"give each input as many rows"}, "it holds {} batches for {}, but {} for {}",
           batches.size(), quote(inputs[0].name), batches_in(input), quote(input.name));
    }
    const Tensor& whole = sample.at(input.name);
    Shape shape = whole.shape();
    if (batches.size() > 1) shape[0] = input.shape[0].size;
    const size_t bytes = whole.byte_count() / batches.size();
    for (size_t k = 0; k < batches.size(); ++k) {
      // A copy, since the iterator may reuse its memory while this is held out.
      batches[k][input.name] =
          Bytes::copy_of(Bytes::of(whole).slice(k * bytes, bytes).text()).to_tensor(whole.type(), shape);
    }
  }
  return batches;
}

}  // namespace

bool names_samples(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || is_sample_file(path);
}

SampleReader::SampleReader(const Calibration& calibration) : source_(calibration.samples) {
  if (!source_) files_ = list_samples(calibration.path);
}

std::optional<Tensors> SampleReader::read(const std::vector<TensorInfo>& inputs) {
  if (source_) {
    place_ = fmt::format("calibration sample {}", done_);
    return at_place(place_, source_);
  }
  if (done_ == total()) return std::nullopt;
  place_ = "file " + quote(files_[done_]);
  return at_place(place_, [&] { return read_sample(files_[done_], inputs); });
}

std::optional<Tensors> SampleReader::next(const std::vector<TensorInfo>& inputs) {
  if (pending_.empty()) {
    const std::optional<Tensors> given = read(inputs);
    if (!given) return std::nullopt;
    ++done_;
    pending_ = at_place(place_, [&] { return cut_into_batches(fitted(*given, inputs), inputs); });
  }
  Tensors sample = std::move(pending_.front());
  pending_.pop_front();
  return sample;
}

}  // namespace ingot::calibration
