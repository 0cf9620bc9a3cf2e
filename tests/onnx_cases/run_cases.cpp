// Builds and runs cases through the public API, in one process, so that a device starts only once.
//
//   run_cases [--device cpu] [--precision fp32] [--time-limit 0] [--shard 0/1] FOLDER...
//
// Shard I/N takes every Nth case from the Ith on. The exit status is 1 if a case was wrong; refusals are only listed.

#include <ingot/ingot.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "onnx_cases/case.h"

namespace ingot::test {
namespace {

/// Removes the option and its value from `words`.
std::string take_option(std::vector<std::string>& words, const std::string& name, std::string preset) {
  const auto found = std::ranges::find(words, name);
  if (found == words.end()) return preset;
  if (found + 1 == words.end()) fail(Code::invalid_argument, "{} needs a value", name);
  std::string value = found[1];
  words.erase(found, found + 2);
  return value;
}

Precision precision_named(const std::string& name) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16}) {
    if (to_string(precision) == name) return precision;
  }
  fail(Code::invalid_argument, "{} is not a precision", name);
}

std::vector<std::string> shard_of(const std::vector<std::string>& cases, const std::string& shard) {
  const std::vector<std::string> parts = split(shard, '/');
  const size_t first = std::stoul(parts.front()), step = std::stoul(parts.back());
  if (first >= step) fail(Code::invalid_argument, "{} is not a shard, such as 0/4", shard);
  std::vector<std::string> chosen;
  for (size_t i = first; i < cases.size(); i += step) chosen.push_back(cases[i]);
  return chosen;
}

Inference on_engine(const std::string& path, const BuildOptions& options) {
  // Through bytes, as a deployed engine goes.
  const std::vector<std::byte> bytes = build(Network::from_onnx(path), options).to_bytes();
  const Engine engine = Engine::from_bytes(bytes.data(), bytes.size(), {.allow_rebuild = false});
  return [engine](const Tensors& inputs) {
    std::map<std::string, Tensor> named;
    for (size_t i = 0; i < inputs.size(); ++i) named[engine.inputs().at(i).name] = inputs[i];
    const std::map<std::string, Tensor> results = engine.run(named);
    Tensors outputs;
    for (const TensorInfo& output : engine.outputs()) outputs.push_back(results.at(output.name));
    return outputs;
  };
}

bool run_cases(std::vector<std::string> words) {
  const std::string precision = take_option(words, "--precision", "fp32");
  const std::string shard = take_option(words, "--shard", "0/1");
  const BuildOptions options = {.device = Device::parse(take_option(words, "--device", "cpu")),
                                .precision = precision_named(precision),
                                .time_limit = std::stod(take_option(words, "--time-limit", "0"))};
  return judge_cases(shard_of(find_cases(words), shard), precision,
                     [&](const std::string& path) { return on_engine(path, options); });
}

}  // namespace
}  // namespace ingot::test

int main(int argc, char** argv) {
  return ingot::test::exit_status(argc, argv, ingot::test::run_cases);
}
