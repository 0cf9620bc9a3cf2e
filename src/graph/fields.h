#pragma once

#include <concepts>

#include "graph/ops.h"

// `for_each_field(op, visit)` calls `visit(name, member)` for each attribute, so that the text form and the plan
// archive share one list. Input, Constant and Map have a syntax of their own.

namespace ingot {

/// `Kind`, whether const or not.
template <typename T, typename Kind>
concept Is = std::same_as<std::remove_const_t<T>, Kind>;

void for_each_field(Is<Epilogue> auto& epilogue, auto&& visit) {
  visit("has_bias", epilogue.has_bias);
  visit("activation", epilogue.activation.kind);
  visit("alpha", epilogue.activation.alpha);
  visit("beta", epilogue.activation.beta);
  visit("residual", epilogue.residual);
  visit("quantized", epilogue.quantized);
  visit("result", epilogue.result);
  visit("checks_overflow", epilogue.checks_overflow);
  visit("forbids_tf32", epilogue.forbids_tf32);
}

void for_each_field(Is<op::Iota> auto& iota, auto&& visit) {
  visit("value", iota.value);
}

void for_each_field(Is<op::Reindex> auto& reindex, auto&& visit) {
  visit("source", reindex.source);
  visit("guards", reindex.guards);
  visit("fill", reindex.fill);
}

void for_each_field(Is<op::Concat> auto& concat, auto&& visit) {
  visit("axis", concat.axis);
}

void for_each_field(Is<op::Gather> auto& gather, auto&& visit) {
  visit("source", gather.source);
}

void for_each_field(Is<op::Reduce> auto& reduce, auto&& visit) {
  visit("reduction", reduce.reduction);
  visit("axes", reduce.axes);
}

void for_each_field(Is<op::MatMul> auto& matmul, auto&& visit) {
  for_each_field(matmul.epilogue, visit);
}

void for_each_field(Is<op::Conv> auto& conv, auto&& visit) {
  visit("strides", conv.strides);
  visit("dilations", conv.dilations);
  visit("pads_begin", conv.pads_begin);
  visit("pads_end", conv.pads_end);
  visit("groups", conv.groups);
  visit("transposed", conv.transposed);
  for_each_field(conv.epilogue, visit);
}

void for_each_field(Is<op::Attention> auto& attention, auto&& visit) {
  visit("scale", attention.scale);
  visit("has_bias", attention.has_bias);
  visit("causal", attention.causal);
  visit("mask_limit", attention.mask_limit);
  visit("forbids_tf32", attention.forbids_tf32);
}

void for_each_field(Is<op::Recurrent> auto& recurrent, auto&& visit) {
  visit("cell", recurrent.cell);
  visit("reverses_last", recurrent.reverses_last);
}

void for_each_field(Is<op::Softmax> auto& softmax, auto&& visit) {
  visit("axis", softmax.axis);
}

void for_each_field(Is<op::Normalize> auto& normalize, auto&& visit) {
  visit("axes", normalize.axes);
  visit("epsilon", normalize.epsilon);
  visit("centered", normalize.centered);
}

void for_each_field(Is<op::Quantize> auto&, auto&&) {}

void for_each_field(Is<op::Dequantize> auto&, auto&&) {}

void for_each_field(Is<op::Reinterpret> auto&, auto&&) {}

void for_each_field(Is<op::Scatter> auto& scatter, auto&& visit) {
  visit("target", scatter.target);
  visit("combine", scatter.combine);
}

void for_each_field(Is<op::Scan> auto& scan, auto&& visit) {
  visit("reduction", scan.reduction);
  visit("axis", scan.axis);
  visit("exclusive", scan.exclusive);
  visit("reverse", scan.reverse);
}

void for_each_field(Is<op::TopK> auto& top_k, auto&& visit) {
  visit("k", top_k.k);
  visit("axis", top_k.axis);
  visit("largest", top_k.largest);
}

void for_each_field(Is<op::NonMaxSuppression> auto&, auto&&) {}

void for_each_field(Is<op::ReadSize> auto&, auto&&) {}

void for_each_field(Is<op::Unpack> auto& unpack, auto&& visit) {
  visit("bits", unpack.bits);
  visit("block", unpack.block);
}

void for_each_field(Is<op::Linear> auto& linear, auto&& visit) {
  for_each_field(linear.packing, visit);
  visit("normalizes", linear.normalizes);
  visit("centered", linear.centered);
  visit("epsilon", linear.epsilon);
  visit("has_gain", linear.has_gain);
  visit("has_shift", linear.has_shift);
  for_each_field(linear.epilogue, visit);
  visit("gated", linear.gated);
  visit("gate_is_last", linear.gate_is_last);
}

void for_each_field(Is<op::CachedAttention> auto& attention, auto&& visit) {
  visit("scale", attention.scale);
  visit("softcap", attention.softcap);
  visit("causal", attention.causal);
  visit("window", attention.window);
  visit("counts_from_end", attention.counts_from_end);
  visit("rotates", attention.rotates);
  visit("interleaved", attention.interleaved);
  visit("has_bias", attention.has_bias);
}

void for_each_field(Is<op::Plugin> auto& plugin, auto&& visit) {
  visit("domain", plugin.domain);
  visit("name", plugin.name);
  visit("version", plugin.version);
  visit("attributes", plugin.attributes);
}

void for_each_field(Is<op::If> auto& branch, auto&& visit) {
  visit("then_branch", branch.then_branch);
  visit("else_branch", branch.else_branch);
}

void for_each_field(Is<op::Loop> auto& loop, auto&& visit) {
  visit("carried", loop.carried);
  visit("body", loop.body);
}

}  // namespace ingot
