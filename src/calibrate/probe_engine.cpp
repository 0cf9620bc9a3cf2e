#include "calibrate/probe_engine.h"

#include <chrono>
#include <cmath>

#include "base/error.h"
#include "plan/nesting.h"

namespace ingot::calibration {

ProbeEngine::ProbeEngine(const ProbeSetup& setup, Compiled::Purpose purpose) {
  BuildOptions options = setup.options;
  options.time_limit = 0;
  options.logger = {};
  compiled_ = std::make_shared<const Compiled>(setup.model, options, setup.ranges, setup.device,
                                               make_reporter({}, options.progress), purpose);
  runner_ = std::make_unique<ExecutionContext>(compiled_, ContextOptions(), ExecutionContext::Memory::on_demand);
  const auto is_loop = [](const Step& step) { return std::holds_alternative<Repeat>(step.work); };
  limits_loops_ =
      setup.has_generated_inputs && compiled_->executable() && has_step(compiled_->executable()->plan().main, is_loop);
}

ProbeEngine ProbeEngine::exact(ProbeSetup setup) {
  setup.options.precision = Precision::fp32;
  setup.ranges = {};
  std::erase_if(setup.options.io_types, [&](const auto& entry) {
    return std::ranges::count(setup.model.graph.inputs, entry.first, &onnx::ValueInfo::name) == 0;
  });
  return ProbeEngine(setup);
}

std::optional<Tensors> ProbeEngine::run(const Tensors& inputs) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds longest(3);
  if (limits_loops_) {
    runner_->executor().intercept([deadline = Clock::now() + longest, longest](Session&, const Dispatch& dispatch) {
      if (Clock::now() > deadline) fail(Code::invalid_argument, "a loop ran for over {} s", longest.count());
      dispatch.launch.run(dispatch.operands);
    });
  }
  return runner_->try_run(inputs);
}

double ProbeEngine::time_ms(const Tensors& inputs) {
  constexpr int runs = 5;
  if (!run(inputs)) return HUGE_VAL;
  double least = HUGE_VAL;
  for (int done = 0; done < runs; ++done) {
    least = std::min(least, runner_->executor().time_ms([&] { runner_->enqueue(std::nullopt); }));
  }
  runner_->wait();
  return least;
}

}  // namespace ingot::calibration
