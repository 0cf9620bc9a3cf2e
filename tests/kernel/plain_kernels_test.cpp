#include "plan/plain_kernels.h"

#include "lower/lower.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

/// The evaluator of programs starts a kernel's offsets at the start of the buffer, so the views' own go into them.
Step as_kernel_step(Step step, kernel::Kernel kernel) {
  for (kernel::Instruction& instruction : kernel.body) {
    if (auto* load = std::get_if<kernel::Load>(&instruction.what))
      load->offset = load->offset + step.inputs[load->input].offset;
    if (auto* store = std::get_if<kernel::Store>(&instruction.what))
      store->offset = store->offset + step.outputs[0].offset;
  }
  step.work = std::move(kernel);
  return step;
}

Epilogue* epilogue_of(Step& step) {
  if (auto* matmul = std::get_if<op::MatMul>(&step.work)) return &matmul->epilogue;
  auto* conv = std::get_if<op::Conv>(&step.work);
  return conv != nullptr ? &conv->epilogue : nullptr;
}

/// Runs random graphs with each MatMul and Conv replaced by the steps that `replace` gives.
void expect_same_results(const std::function<std::vector<Step>(Step&, Epilogue&)>& replace) {
  int replaced = 0;
  for (uint64_t seed = 1; seed <= 200; ++seed) {
    const RandomGraph random = random_graph(seed, {.operations = 6, .control_flow = false});
    Program program = lower(random.graph, Device::Kind::cuda);
    for (Step& step : std::exchange(program.steps, {})) {
      Epilogue* epilogue = epilogue_of(step);
      replaced += epilogue != nullptr ? 1 : 0;
      for (const Step& part : epilogue != nullptr ? replace(step, *epilogue) : std::vector{step}) {
        program.steps.push_back(part);
      }
    }
    const std::vector<Tensor> want = reference::evaluate(random.graph, random.inputs);
    ASSERT_TRUE(outputs_agree(run_program(program, random.inputs), want, random.tolerance)) << "seed " << seed;
  }
  EXPECT_GT(replaced, 100);
}

TEST(PlainKernels, DoAWholeMatMulOrConv) {
  expect_same_results(
      [](Step& step, Epilogue&) { return std::vector{as_kernel_step(step, contraction_kernel(step))}; });
}

TEST(PlainKernels, FinishAnEpilogueAfterItsBias) {
  expect_same_results([](Step& step, Epilogue& epilogue) {
    const Epilogue rest = {false, epilogue.activation, epilogue.residual};
    Step finish = step;
    finish.inputs.push_back(step.outputs[0]);
    finish = as_kernel_step(finish, epilogue_kernel(step, rest));

    step.inputs.resize(epilogue.residual_input());
    epilogue = {epilogue.has_bias};
    return std::vector{step, finish};
  });
}

}  // namespace
}  // namespace ingot::test
