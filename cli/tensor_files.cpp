#include "cli/tensor_files.h"

#include <unistd.h>

#include <filesystem>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/io/file.h"
#include "base/io/npy.h"
#include "base/text.h"
#include "cli_support/console.h"
#include "engine/signature.h"
#include "network/serialize.h"

namespace ingot::cli {
namespace {

Tensor read_tensor_file(const std::string& path) {
  const Bytes bytes = read_file(path);
  if (is_npy(bytes.text())) return read_npy(bytes.text());
  if (bytes.text().starts_with("PK\x03\x04")) {
    fail(Code::invalid_argument, Remedy{"save each array by itself with numpy.save"}, "it is a zip or .npz archive");
  }
  try {
    return onnx::read_tensor(bytes.text()).value;
  } catch (const Error& error) {
    if (error.code() == Code::unsupported || to_lower(path).ends_with(".pb")) throw;
    fail(Code::invalid_argument, Remedy{"save the array with numpy.save"}, "it is neither a .npy nor a .pb tensor");
  }
}

DataType numpy_type_for(DataType type) {
  if (is_packed(type) && is_integer(type)) return is_unsigned(type) ? DataType::uint8 : DataType::int8;
  return type == DataType::bfloat16 || (is_float(type) && size_of(type) == 1) ? DataType::float32 : type;
}

Tensor read_as(const std::string& path, const TensorInfo& input) {
  return at_place("file " + quote(path), [&] {
    Tensor tensor = read_tensor_file(path);
    if (tensor.type() == input.type) return tensor;
    Tensor result = converted(tensor, input.type);
    print_note(fmt::format("converted {} from {} to {}, for input {}", quote(path), to_string(tensor.type()),
                           to_string(input.type), quote(input.name)));
    return result;
  });
}

/// Both a name and a path may hold '=', so the argument is matched against the inputs' names, longest first.
const TensorInfo* named_input(const std::string& argument, const std::vector<TensorInfo>& inputs) {
  const TensorInfo* longest = nullptr;
  for (const TensorInfo& input : inputs) {
    if (argument.starts_with(input.name + "=") && (!longest || input.name.size() > longest->name.size())) {
      longest = &input;
    }
  }
  const size_t equals = argument.find('=');
  if (!longest && equals < argument.find('/') && access(argument.c_str(), F_OK) != 0) {
    fail(Code::invalid_argument, Remedy{"the inputs are " + names_text(inputs)}, "there is no input {}",
         quote(argument.substr(0, equals)));
  }
  return longest;
}

}  // namespace

TensorFormat parse_format(const std::string& text) {
  if (to_lower(text) == "npy") return TensorFormat::npy;
  if (to_lower(text) == "pb") return TensorFormat::pb;
  fail(Code::invalid_argument, Remedy{"use npy or pb"}, "{} is not a format", quote(text));
}

Tensors read_inputs(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs) {
  Tensors tensors;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const TensorInfo* input = named_input(argument, inputs);
    if (!input) {
      unnamed.push_back(argument);
    } else if (!tensors.emplace(input->name, read_as(argument.substr(input->name.size() + 1), *input)).second) {
      fail(Code::invalid_argument, Remedy{"give it once"}, "input {} is given twice", quote(input->name));
    }
  }
  auto next = unnamed.begin();
  for (const TensorInfo& input : inputs) {
    if (next != unnamed.end() && !tensors.contains(input.name)) tensors[input.name] = read_as(*next++, input);
  }
  if (next != unnamed.end()) {
    fail(Code::invalid_argument, Remedy{"the inputs are " + names_text(inputs)}, "no input is left for {}",
         quote(*next));
  }
  return tensors;
}

void write_outputs(const std::string& folder, TensorFormat format, const std::vector<TensorInfo>& outputs,
                   const Tensors& values) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) {
    throw Error(Code::io, "cannot create it: " + failure.message(), "folder " + quote(folder), "name another one");
  }
  for (size_t output = 0; output < outputs.size(); ++output) {
    const std::string& name = outputs[output].name;
    Tensor tensor = values.at(name);
    AtomicFile file(fmt::format("{}/output_{}.{}", folder, output, format == TensorFormat::pb ? "pb" : "npy"));
    if (format == TensorFormat::pb) {
      file.write(onnx::write_tensor({name, tensor}));
    } else {
      if (const DataType type = numpy_type_for(tensor.type()); type != tensor.type()) {
        print_note(fmt::format("writing output {} as {}, since NumPy has no {}", quote(name), to_string(type),
                               to_string(tensor.type())));
        tensor = converted(tensor, type);
      }
      file.write(npy_header(tensor.type(), tensor.shape()));
      file.write(Bytes::of(tensor).text());
    }
    file.commit();
  }
}

}  // namespace ingot::cli
