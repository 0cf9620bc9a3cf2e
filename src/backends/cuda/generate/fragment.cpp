#include "backends/cuda/generate/fragment.h"

#include "backends/cuda/generate/schedule.h"
#include "plan/fragments.h"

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

KernelWriter::DeviceFunction tail_function(const Step& step, const StepOptions& options, const Target& target) {
  const kernel::Kernel& tail = *step.fragment;
  const Step operands = tail_of(step);
  const Problem problem(tail, operands, options, target, Problem::AxisSplits::none);
  Position position = identity_position(tail.rows);
  position[2] = Expr::index(lane_counter, tail.rows[2]);
  KernelWriter writer;
  BodyPrinter body(writer, problem, position, {2, static_cast<int>(tail.rows[2].offset())});
  writer.name_index(0, "Index(row)");
  writer.name_index(1, "Index(group)");
  for (const Register r : of_kind<kernel::Load>(problem, all_registers(problem))) {
    const auto& load = std::get<kernel::Load>(tail.body[r].what);
    if (load.input == step.inputs.size())
      body.provide(r, fmt::format("results[lane + {}]", load.offset.offset()), true);
  }
  body.store(of_kind<kernel::Store>(problem, all_registers(problem)), "");
  return writer.as_function("tail", "void",
                            fmt::format("int row, int group, const Vector<Result, {}>& results", tail_columns));
}

}  // namespace ingot::cuda
