#include "passes/edit.h"
#include "precision/passes.h"
#include "precision/quantize/quant_params.h"

namespace ingot::passes {

Graph center_zero_points(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    if (!old.as<op::Dequantize>() || !old.input(0).as<op::Quantize>()) return {};
    const std::optional<QuantParams> params = quant_params_of(old);
    if (!params || params != quant_params_of(old.input(0))) return {};
    const bool is_signed = params->type == DataType::int8;
    if (params->zero != (is_signed ? -128 : 128)) return {};
    const QuantParams centered = {is_signed ? DataType::uint8 : DataType::int8, params->scale, 0};
    Builder& builder = rewriter.builder();
    return dequantize(builder, quantize(builder, rewriter[old.input(0).input(0)], centered), centered);
  });
}

}  // namespace ingot::passes
