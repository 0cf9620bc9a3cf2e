// Imports ONNX cases and runs them on the reference evaluator, which tests the importer apart from all that follows it.
//
//   evaluate_cases [--print] CASE...
//
// A case is a folder in the layout of ONNX's backend tests. Each gets one line: its name, then "passed", "refused: ..."
// or "wrong: ...". With --print, the imported graph is shown instead.

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/data_type.h"
#include "base/file.h"
#include "base/shape.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "import/import.h"
#include "network/serialize.h"
#include "reference/evaluate.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

std::vector<Tensor> read_numbered(const fs::path& folder, std::string_view kind) {
  std::vector<Tensor> tensors;
  for (fs::path file; fs::exists(file = folder / fmt::format("{}_{}.pb", kind, tensors.size()));) {
    tensors.push_back(onnx::read_tensor(read_file(file).text()).value);
  }
  return tensors;
}

/// Empty if they agree, within the limits of ONNX's own tests.
std::string difference(const Tensor& got, const Tensor& want) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return fmt::format("{} {} instead of {} {}", to_string(got.type()), shape_text(got.shape()), to_string(want.type()),
                       shape_text(want.shape()));
  }
  const double relative = want.type() == DataType::bfloat16 ? 0x1p-6 : want.type() == DataType::float16 ? 0x1p-8 : 1e-3;
  double largest = 0.1;
  for (int64_t i = 0; i < want.element_count(); ++i) {
    if (const double value = std::abs(element_at(want, i).real()); std::isfinite(value))
      largest = std::max(largest, value);
  }
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const Scalar a = element_at(got, i), b = element_at(want, i);
    if (a == b || (std::isnan(a.real()) && std::isnan(b.real()))) continue;
    const double allowed = relative * std::abs(b.real()) + 1e-6 * largest;
    if (is_float(want.type()) && std::isfinite(allowed) && std::abs(a.real() - b.real()) <= allowed) continue;
    return fmt::format("element {} is {} instead of {}", i, to_string(a), to_string(b));
  }
  return {};
}

Imported import_for(const onnx::Model& model, const std::vector<Tensor>& inputs) {
  for (ImportOptions options;;) {
    auto result = import_model(model, options);
    if (auto* imported = std::get_if<Imported>(&result)) return std::move(*imported);
    for (const std::string& name : std::get<NeedsInputValues>(result).names) {
      const auto input = std::ranges::find(model.graph.inputs, name, &onnx::ValueInfo::name);
      options.known_inputs[name] = inputs.at(input - model.graph.inputs.begin());
    }
  }
}

fs::path data_set(const fs::path& folder, int number) {
  return folder / fmt::format("test_data_set_{}", number);
}

std::string verdict(const fs::path& folder) {
  const onnx::Model model = onnx::read_model_file(folder / "model.onnx");
  int number = 0;
  do {
    const std::vector<Tensor> inputs = read_numbered(data_set(folder, number), "input");
    const Imported imported = import_for(model, inputs);
    verify(imported.graph);
    const std::vector<Tensor> got = reference::evaluate(imported.graph, inputs);
    const std::vector<Tensor> want = read_numbered(data_set(folder, number), "output");
    if (got.size() != want.size()) return fmt::format("wrong: {} outputs instead of {}", got.size(), want.size());
    for (size_t i = 0; i < want.size(); ++i) {
      const std::string fault = difference(got[i], want[i]);
      if (!fault.empty()) return fmt::format("wrong: data set {}, output {}: {}", number, i, fault);
    }
  } while (fs::exists(data_set(folder, ++number)));
  return "passed";
}

std::string printed(const fs::path& folder) {
  const onnx::Model model = onnx::read_model_file(folder / "model.onnx");
  return "\n" + to_string(import_for(model, read_numbered(data_set(folder, 0), "input")).graph);
}

std::string report(const fs::path& folder, bool print) {
  try {
    return print ? printed(folder) : verdict(folder);
  } catch (const std::exception&) {
    const Error error = current_error();
    return fmt::format("{}: {}", error.code() == Code::internal ? "wrong" : "refused", error.what());
  }
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) try {
  const bool print = argc > 1 && std::string_view(argv[1]) == "--print";
  for (int i = print ? 2 : 1; i < argc; ++i) {
    const std::filesystem::path folder = argv[i];
    fmt::print("{} {}\n", folder.filename().string(), ingot::report(folder, print));
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
