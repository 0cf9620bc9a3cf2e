// Imports cases and runs them on the reference evaluator, which tests the importer apart from all that follows it.
//
//   evaluate_cases [--print] FOLDER...
//
// With --print, each imported graph is shown instead.

#include <algorithm>

#include "base/error.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "import/import.h"
#include "network/serialize.h"
#include "onnx_cases/case.h"
#include "reference/evaluate.h"

namespace ingot::test {
namespace {

Graph import_for(const onnx::Model& model, const Tensors& inputs) {
  for (ImportOptions options;;) {
    auto result = import_model(model, options);
    if (auto* imported = std::get_if<Imported>(&result)) return std::move(imported->graph);
    for (const std::string& name : std::get<NeedsInputValues>(result).names) {
      const size_t place =
          std::ranges::find(model.graph.inputs, name, &onnx::ValueInfo::name) - model.graph.inputs.begin();
      if (place >= inputs.size()) fail(Code::invalid_argument, "the graph depends on the value of {}", name);
      options.known_inputs[name] = inputs[place];
    }
  }
}

Inference on_reference(const std::string& path) {
  const onnx::Model model = onnx::read_model_file(path);
  import_model(model);  // An invalid model has no data to be refused on.
  return [model](const Tensors& inputs) {
    const Graph graph = import_for(model, inputs);
    verify(graph);
    return reference::evaluate(graph, inputs);
  };
}

bool evaluate_cases(std::vector<std::string> words) {
  if (std::erase(words, "--print") == 0) return judge_cases(find_cases(words), "fp32", on_reference);
  for (const std::string& folder : find_cases(words)) {
    fmt::print("# {}\n{}", folder, to_string(import_for(onnx::read_model_file(folder + "/model.onnx"), {})));
  }
  return true;
}

}  // namespace
}  // namespace ingot::test

int main(int argc, char** argv) {
  return ingot::test::exit_status(argc, argv, ingot::test::evaluate_cases);
}
