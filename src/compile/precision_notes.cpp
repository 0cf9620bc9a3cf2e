#include "compile/precision_notes.h"

namespace ingot {

void add_precision_notes(Program& program, const passes::PrecisionLog& log, Precision precision) {
  const auto add_to = [&](Program& inner) { add_precision_notes(inner, log, precision); };
  for (Step& step : program.steps) {
    if (const auto* repeat = std::get_if<Repeat>(&step.work)) add_to(*repeat->body);
    if (const auto* branch = std::get_if<Branch>(&step.work)) {
      add_to(*branch->then_program);
      add_to(*branch->else_program);
    }
    const bool is_attention = std::holds_alternative<op::Attention>(step.work);
    if ((!is_attention && epilogue_in(step.work) == nullptr) || has_8bit_operands(step)) continue;
    const auto note = [&](std::string_view why) {
      step.notes.push_back(fmt::format("stays in {}: {}", to_string(step.inputs[0].element), why));
    };
    const auto note_from = [&](const std::map<std::string, std::string>& reasons) {
      const auto reason = step.origin.nodes().empty() ? reasons.end() : reasons.find(step.origin.nodes().front());
      if (reason != reasons.end()) note(reason->second);
    };
    if (!is_attention) note_from(log.unquantized);
    if (is_attention && (passes::is_quantized(precision) || !log.unquantized.empty()))
      note("attention is not quantised");
    if (step.inputs[0].element == DataType::float32) note_from(log.fp32);
  }
}

}  // namespace ingot
