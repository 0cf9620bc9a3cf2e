#include <cmath>

#include "api/internals.h"
#include "base/data_type.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "base/text.h"
#include "cli/model_or_engine.h"
#include "cli/tensor_files.h"
#include "cli_support/console.h"
#include "engine/random_inputs.h"

namespace ingot::cli {
namespace {

std::string element_text(const Tensor& tensor, int64_t position) {
  const Scalar value = element_at(tensor, position);
  if (tensor.type() == DataType::boolean) return value.integer() != 0 ? "true" : "false";
  if (is_unsigned(tensor.type())) return std::to_string(static_cast<uint64_t>(value.integer()));
  return is_float(tensor.type()) ? fmt::format("{:.6g}", value.real()) : std::to_string(value.integer());
}

std::string position_text(int64_t offset, const Shape& shape) {
  const Shape strides = dense_strides(shape);
  std::vector<std::string> coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates.push_back(std::to_string(offset / strides[axis] % shape[axis]));
  }
  return "[" + join(coordinates, ", ") + "]";
}

std::string statistics_text(const Tensor& tensor) {
  const auto number_at = [&](int64_t position) {
    const Scalar value = element_at(tensor, position);
    return is_unsigned(tensor.type()) ? static_cast<double>(static_cast<uint64_t>(value.integer())) : value.real();
  };
  const int64_t count = tensor.element_count();
  std::pair<double, int64_t> smallest = {0, -1};
  std::pair<double, int64_t> largest = {0, -1};
  int64_t nans = 0;
  double sum = 0;
  for (int64_t position = 0; position < count; ++position) {
    const double value = number_at(position);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    if (smallest.second < 0 || value < smallest.first) smallest = {value, position};
    if (largest.second < 0 || value > largest.first) largest = {value, position};
    sum += value;
  }
  if (nans == count) return "all NaN";
  return fmt::format("largest {} at {}, smallest {}, mean {:.6g}{}", element_text(tensor, largest.second),
                     position_text(largest.second, tensor.shape()), element_text(tensor, smallest.second),
                     sum / static_cast<double>(count - nans), nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

void print_summary(const std::string& name, const Tensor& tensor) {
  constexpr int64_t most_in_full = 16;
  constexpr int64_t shown_of_many = 6;
  const int64_t count = tensor.element_count();
  print_result(fmt::format("output {}: {} {}", quote(name), to_string(tensor.type()), shape_text(tensor.shape())));
  std::vector<std::string> shown;
  for (int64_t position = 0; position < (count <= most_in_full ? count : shown_of_many); ++position) {
    shown.push_back(element_text(tensor, position));
  }
  if (count > most_in_full) shown.emplace_back("...");
  print_result("  [" + join(shown, ", ") + "]");
  if (count > 1) print_result("  " + statistics_text(tensor));
}

}  // namespace

void run_command(const Arguments& args) {
  const ModelOrEngine source(args);
  auto [engine, inputs, opening_ms] = source.open_with_inputs();
  if (args.random) {
    inputs = complete_inputs(Internals::compiled(engine), std::move(inputs), args.build.shapes);
  } else if (!source.network() && !args.build.shapes.empty()) {
    print_note("warning: --shape has no effect here, since the files give the shapes");
  }
  for (const TensorInfo& input : engine.inputs()) {
    if (inputs.contains(input.name)) continue;
    throw Error(Code::invalid_argument, "no file was given for it", "input " + quote(input.name),
                "add --input with a .npy or .pb file, or --random");
  }
  const Tensors outputs = engine.run(inputs);
  if (!args.output.empty()) write_outputs(args.output, args.format, engine.outputs(), outputs);
  for (const TensorInfo& output : engine.outputs()) print_summary(output.name, outputs.at(output.name));
}

}  // namespace ingot::cli
