#include "lower/lowered.h"

#include "base/text.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"
#include "support/tensors.h"

namespace ingot::test {

Program lowered(std::string_view text, Device::Kind device) {
  const Graph graph = parse_graph(text);
  Program program = lower(graph, device);
  Sizes sizes;
  for (int id = 0; id < 3; ++id) sizes.set(id, 2 + id);
  std::vector<Tensor> inputs;
  for (const Value input : graph.inputs()) {
    inputs.push_back(random_tensor(input.element(), evaluate(input.shape(), sizes), inputs.size()));
  }
  EXPECT_TRUE(outputs_agree(run_program(program, inputs), reference::evaluate(graph, inputs), 1e-5))
      << to_string(program);
  return program;
}

std::string kinds_of(const Program& program) {
  return join(program.steps, ", ", kind_of);
}

std::string steps_of(const Program& program) {
  const std::string text = to_string(program);
  size_t start = 0;
  for (size_t line = 0; line < program.buffers.size(); ++line) start = text.find('\n', start) + 1;
  return "\n" + text.substr(start);
}

}  // namespace ingot::test
