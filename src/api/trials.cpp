#include "api/trials.h"

#include <cmath>

#include "api/runner.h"
#include "base/error.h"

namespace ingot {
namespace {

double time_run(Runner& runner, const calibration::Sample& sample) {
  constexpr int runs = 5;
  runner.run(sample);
  double least = HUGE_VAL;
  for (int run = 0; run < runs; ++run) {
    least = std::min(least, runner.executor().time_ms([&] { runner.enqueue(std::nullopt); }));
  }
  return least;
}

}  // namespace

calibration::TrialBuilder trials_on(const std::shared_ptr<Processor>& processor) {
  return [processor](const onnx::Model& model, const BuildOptions& options, const calibration::Simulate& simulate) {
    const auto compiled =
        std::make_shared<const Compiled>(model, options, processor, make_reporter({}, options.progress), simulate);
    if (simulate && !compiled->executable()) {
      fail(Code::unsupported, Remedy{"make those inputs constants, or name the float layers yourself"},
           "layers cannot be ranked by their error where the values of inputs decide the graph's structure");
    }
    const auto runner = std::make_shared<Runner>(compiled, ContextOptions());
    return calibration::Trial{compiled->inputs(), [runner](const auto& sample) { return runner->run(sample); },
                              [runner](const auto& sample) { return time_run(*runner, sample); }};
  };
}

}  // namespace ingot
