#include "plan/text.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "plan/fragments.h"
#include "plan/joint.h"

namespace ingot {
namespace {

std::string epilogue_summary(const Epilogue& epilogue) {
  std::string text = epilogue.quantized ? " +scales" : "";
  if (epilogue.has_bias) text += " +bias";
  if (epilogue.residual == Epilogue::Residual::before_activation) text += " +residual";
  if (epilogue.activation.kind != Activation::Kind::none)
    text += fmt::format(" +{}", name_of(epilogue.activation.kind));
  if (epilogue.residual == Epilogue::Residual::after_activation) text += " +residual";
  return text;
}

/// The functions and folds in a kernel, each once.
std::string kernel_summary(const kernel::Kernel& kernel) {
  std::vector<std::string> names;
  for (const kernel::Instruction& instruction : kernel.body) {
    std::string name;
    if (const auto* apply = std::get_if<kernel::Apply>(&instruction.what)) name = name_of(apply->function);
    if (const auto* fold = std::get_if<kernel::Fold>(&instruction.what))
      name = fmt::format("fold {}", name_of(fold->reduction));
    if (std::holds_alternative<kernel::Subscript>(instruction.what)) name = "gather";
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? " (copy)" : " (" + join(names, ", ") + ")";
}

std::string work_summary(const Work& work) {
  if (const auto* kernel = std::get_if<kernel::Kernel>(&work)) return kernel_summary(*kernel);
  if (const auto* matmul = std::get_if<op::MatMul>(&work)) return epilogue_summary(matmul->epilogue);
  if (const auto* conv = std::get_if<op::Conv>(&work)) return epilogue_summary(conv->epilogue);
  if (const auto* linear = std::get_if<op::Linear>(&work)) {
    return (linear->is_packed() ? fmt::format(" {}-bit", linear->packing.bits) : "") +
           (linear->normalizes ? " +norm" : "") + epilogue_summary(linear->epilogue) + (linear->gated ? " +gate" : "");
  }
  if (const auto* cached = std::get_if<op::CachedAttention>(&work)) {
    return std::string(cached->rotates ? " +rope" : "") + (cached->has_bias ? " +bias" : "") +
           (cached->window > 0 ? " +window" : "") + (cached->softcap > 0 ? " +softcap" : "");
  }
  if (const auto* plugin = std::get_if<op::Plugin>(&work)) return " " + quote(plugin->name);
  if (const auto* attention = std::get_if<op::Attention>(&work)) {
    return std::string(attention->has_bias ? " +bias" : "") + (attention->has_mask() ? " +mask" : "") +
           (attention->causal ? " +causal" : "");
  }
  return "";
}

std::string view_shapes(std::span<const View> views) {
  return join(views, ", ", [](const View& view) { return shape_text(view.shape); });
}

std::string list_text(const Dims& dims) {
  return "[" + join(dims, ", ", [](const Expr& e) { return to_string(e); }) + "]";
}

std::string view_text(const View& view) {
  std::string text = fmt::format("b{}{}", view.buffer, list_text(view.shape));
  if (view.strides != dense_strides(view.shape)) text += " by " + list_text(view.strides);
  if (view.offset != Expr(0)) text += " at " + to_string(view.offset);
  return text;
}

std::string indented(const std::string& lines) {
  std::string text;
  for (const std::string& line : split(lines, '\n')) text += line.empty() ? "" : "  " + line + '\n';
  return text;
}

std::string step_text(const Step& step, bool with_origins) {
  std::string text = step.outputs.empty() ? "" : join(step.outputs, ", ", view_text) + " = ";
  text += fmt::format("{}({})", kind_of(step), join(step.inputs, ", ", view_text));
  if (!step.defines.empty()) text += " defines " + list_text(step.defines);
  if (!step.tactic.name.empty()) text += " as " + step.tactic.name;

  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) return text + ' ' + to_string(*kernel);
  text += work_summary(step.work) +
          (step.fragment ? (has_tail(step) ? " then " : " from ") + to_string(*step.fragment) : "\n");
  if (const auto* branch = std::get_if<Branch>(&step.work)) {
    text += indented(to_string(*branch->then_program, with_origins)) + "else\n" +
            indented(to_string(*branch->else_program, with_origins));
  }
  if (const auto* repeat = std::get_if<Repeat>(&step.work)) text += indented(to_string(*repeat->body, with_origins));
  if (const auto* joint = std::get_if<Joint>(&step.work)) text += indented(to_string(*joint->program, with_origins));
  return text;
}

}  // namespace

std::string_view kind_of(const Step& step) {
  return std::visit(Overloaded{
                        [](const kernel::Kernel& kernel) -> std::string_view {
                          return kernel.columns.empty() ? "kernel" : "row kernel";
                        },
                        [](const Branch&) -> std::string_view { return "if"; },
                        [](const Repeat&) -> std::string_view { return "loop"; },
                        [](const Joint&) -> std::string_view { return "joint"; },
                        [](const auto& op) { return name_of(Op(op)); },
                    },
                    step.work);
}

std::string describe(const Step& step) {
  if (std::holds_alternative<Joint>(step.work)) return join(parts_of(step), "; then ", describe);
  std::string text(kind_of(step));
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    text += ' ' + shape_text(kernel->rows) + (kernel->columns.empty() ? "" : " over " + shape_text(kernel->columns));
  } else {
    text += ' ' + view_shapes(std::span(step.inputs).first(std::min<size_t>(step.inputs.size(), 2)));
    if (!step.outputs.empty()) text += " -> " + view_shapes(step.outputs);
  }
  return text + work_summary(step.work) + (has_tail(step) ? " then" + kernel_summary(*step.fragment) : "");
}

std::string to_string(const Program& program, bool with_origins) {
  constexpr std::string_view roles[] = {"input", "output", "constant", "temporary"};
  std::string text;
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    text += fmt::format("b{}: {} {}", i, roles[static_cast<int>(buffer.role)], to_string(buffer.type));
    text += buffer.name.empty() ? "\n" : ' ' + quote(buffer.name) + '\n';
  }
  for (const Step& step : program.steps) {
    if (with_origins && !step.origin.nodes().empty()) text += "# " + join(step.origin.nodes(), ", ") + '\n';
    text += step_text(step, with_origins);
  }
  return text;
}

}  // namespace ingot
