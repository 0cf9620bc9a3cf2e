#include "backends/cuda/generate/fragment.h"

namespace ingot::cuda {

KernelWriter::DeviceFunction fragment_function(const std::string& name, const Step& step, const Position& position,
                                               int parameters, VectorLanes lanes, const StepOptions& options,
                                               const Target& target) {
  const Problem problem(*step.fragment, step, options, target, Problem::AxisSplits::none);
  KernelWriter writer;
  BodyPrinter body(writer, problem, position, lanes);
  std::string declarations;
  for (int i = 0; i < parameters; ++i) {
    declarations += fmt::format("{}int a{}", i == 0 ? "" : ", ", i);
    writer.name_index(i, fmt::format("Index(a{})", i));
  }

  const auto last = static_cast<Register>(step.fragment->body.size()) - 1;
  body.compute({last});
  writer.line("Vector<float, {}> result;", lanes.width);
  writer.line("EACH(lane, {}) result[lane] = {};", lanes.width, body.value(last));
  writer.line("return result;");
  return writer.as_function(name, fmt::format("Vector<float, {}>", lanes.width), declarations);
}

}  // namespace ingot::cuda
