#include "verify/root_cause.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "verify/step_oracle.h"

namespace ingot::verification {
namespace {

/// Bisects over the passes. Each probe runs them again, which is cheaper than the oracle or than keeping every graph.
std::optional<RootCause> find_wrong_pass(const Rebuilder& rebuilder, const Case& given, const Tolerance& tolerance) {
  std::vector<std::string> names;
  rebuilder.watch_passes(given, [&](std::string_view pass, const Graph&, auto) { names.emplace_back(pass); });
  const auto difference_after = [&](int64_t wanted) {
    Difference difference;
    int64_t done = 0;
    rebuilder.watch_passes(given, [&](std::string_view, const Graph& graph, std::span<const Tensor> inputs) {
      if (done++ == wanted) difference = compare(reference::evaluate(graph, inputs), given.expected, tolerance);
    });
    return difference;
  };

  const auto quantizing = rebuilder.is_calibrated() ? std::ranges::find(names, quantizing_pass) : names.end();
  int64_t right = quantizing == names.end() ? -1 : quantizing - names.begin();
  int64_t wrong = std::ssize(names) - 1;
  Difference difference = difference_after(wrong);
  if (!difference.exceeds(tolerance)) return std::nullopt;
  while (wrong - right > 1) {
    const int64_t middle = (right + wrong) / 2;
    if (Difference found = difference_after(middle); found.exceeds(tolerance)) {
      wrong = middle;
      difference = std::move(found);
    } else {
      right = middle;
    }
  }
  return RootCause{RootCause::Kind::pass, names[wrong], "", difference.detail};
}

/// Whether the model is ill-conditioned: changing the inputs by one ulp moves the oracle's result about as far as the
/// engine is off. Without this test, a pass that only reorders arithmetic would be blamed.
bool magnifies_rounding(const Rebuilder& rebuilder, const FailingCase& failure, const Tolerance& tolerance) {
  if (tolerance.allows_one_step || !std::isfinite(failure.difference.error)) return false;
  Case perturbed = {failure.given.model, failure.given.inputs};
  std::minstd_rand random;
  for (auto& [name, tensor] : perturbed.inputs) {
    if (tensor.type() != DataType::float32) continue;
    std::vector<float> values(tensor.data<float>(), tensor.data<float>() + tensor.element_count());
    for (float& value : values) value *= random() % 2 == 0 ? 1 + 0x1p-23F : 1 - 0x1p-23F;
    tensor = Tensor::from(tensor.shape(), values);
  }
  const double error = compare(rebuilder.oracle(perturbed), failure.given.expected, tolerance).error;
  return std::isfinite(error) && error > failure.difference.error / 10;
}

RootCause blame_tactic(const WrongStep& wrong) {
  const Step& step = *wrong.step;
  return {RootCause::Kind::tactic, wrong.tactic, step.origin.text(),
          fmt::format("in its {}, {}", describe(step), wrong.difference.detail)};
}

/// In 16 or 8 bits a plan rounds at other points than its graph does. That alone can exceed the tolerance a little, or
/// change an index.
bool is_beyond_rounding(const Difference& difference, const Tolerance& tolerance) {
  if (tolerance.limit <= Tolerance().limit) return difference.exceeds(tolerance);
  const bool is_wrong_integer = difference.kind == Difference::Kind::values && std::isinf(difference.error);
  return !is_wrong_integer && difference.error > 3 * tolerance.limit;
}

void run_alone(Session& session, const Dispatch& dispatch) {
  dispatch.launch.run(dispatch.operands);
  session.wait();
}

}  // namespace

RootCause find_root_cause(const Rebuilder& rebuilder, const FailingCase& failure, const Tolerance& tolerance) {
  const Case& given = failure.given;
  if (magnifies_rounding(rebuilder, failure, tolerance)) return {RootCause::Kind::rounding};
  if (std::optional<RootCause> pass = find_wrong_pass(rebuilder, given, tolerance)) return *pass;

  const StepAudit audit = audit_steps(failure.engine, given.inputs);
  if (audit.first_wrong) return blame_tactic(*audit.first_wrong);
  if (is_beyond_rounding(compare(audit.outputs, given.expected, tolerance), tolerance))
    return {RootCause::Kind::lowering};
  const bool fails_alone =
      compare(run(failure.engine, given.inputs, run_alone), given.expected, tolerance).exceeds(tolerance);
  return {fails_alone ? RootCause::Kind::rounding : RootCause::Kind::runtime};
}

std::optional<RootCause> find_wrong_tactic(const std::shared_ptr<const Executable>& engine,
                                           const NamedTensors& inputs) {
  const StepAudit audit = audit_steps(engine, inputs);
  return audit.first_wrong ? std::optional(blame_tactic(*audit.first_wrong)) : std::nullopt;
}

}  // namespace ingot::verification
