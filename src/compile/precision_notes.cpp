#include "compile/precision_notes.h"

namespace ingot {

PrecisionNotes::PrecisionNotes(passes::Options& options) : quantizes_(passes::is_quantized(options.precision)) {
  const auto recorder = [](Reasons& reasons) {
    return [&reasons](const Origin& origin, const std::string& why) {
      if (!origin.nodes().empty()) reasons[origin.nodes().front()] = why;
    };
  };
  options.quantization.explain = recorder(unquantized_);
  options.explain_wide = recorder(wide_);
}

void PrecisionNotes::add_to(Program& program) const {
  for (Step& step : program.steps) {
    if (const auto* repeat = std::get_if<Repeat>(&step.work)) add_to(*repeat->body);
    if (const auto* branch = std::get_if<Branch>(&step.work)) {
      add_to(*branch->then_program);
      add_to(*branch->else_program);
    }
    const bool is_attention = std::holds_alternative<op::Attention>(step.work);
    if ((!is_attention && epilogue_in(step.work) == nullptr) || multiplies_bytes(step)) continue;
    const auto note = [&](std::string_view why) {
      step.notes.push_back(fmt::format("stays in {}: {}", to_string(step.inputs[0].element), why));
    };
    const auto note_from = [&](const Reasons& reasons) {
      const auto reason = step.origin.nodes().empty() ? reasons.end() : reasons.find(step.origin.nodes().front());
      if (reason != reasons.end()) note(reason->second);
    };
    if (!is_attention) note_from(unquantized_);
    if (is_attention && (quantizes_ || !unquantized_.empty())) note("attention is not quantised");
    if (step.inputs[0].element == DataType::float32) note_from(wide_);
  }
}

}  // namespace ingot
