#include "plan/fragments.h"

#include <algorithm>

namespace ingot {
namespace {

bool is_store_of_result(const kernel::Instruction& instruction) {
  const auto* store = std::get_if<kernel::Store>(&instruction.what);
  return store != nullptr && store->output == 0;
}

}  // namespace

kernel::Kernel bias_kernel(const Step& step, const Shape& leading) {
  const Dims rows(step.fragment->rows.begin() + std::ssize(leading), step.fragment->rows.end());
  Position position = to_dims(leading);
  std::ranges::copy(identity_position(rows), std::back_inserter(position));
  kernel::Kernel result =
      kernel::map_expressions(*step.fragment, [&](const Expr& e) { return at_position(e, position); });
  result.rows = rows;
  const auto last = static_cast<kernel::Register>(result.body.size()) - 1;
  result.body.push_back({kernel::Store{0, flatten(identity_position(rows), rows), last}, result.body[last].type});
  return result;
}

Step without_tail(Step step) {
  if (!has_tail(step)) return step;
  const Epilogue& epilogue = epilogue_of(step);
  step.inputs.resize(epilogue.residual_input() + (epilogue.has_residual() ? 1 : 0));
  step.outputs.resize(1);
  step.fragment.reset();
  return step;
}

Step tail_of(const Step& step) {
  kernel::Kernel kernel = *step.fragment;
  for (kernel::Instruction& instruction : kernel.body) {
    if (is_store_of_result(instruction)) instruction.what = kernel::Literal{};
  }
  Step tail = {kernel::simplify(kernel), step.inputs, step.outputs};
  tail.inputs.push_back(step.outputs[0]);
  return tail;
}

bool stores_result(const Step& step) {
  return !has_tail(step) || std::ranges::any_of(step.fragment->body, is_store_of_result);
}

}  // namespace ingot
