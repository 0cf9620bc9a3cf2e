// The function for each type of layer, and the layers that are one node.

#include "compat/core/layers/layers.h"

#include "compat/core/layers/operators.h"

namespace ingot::compat {
namespace {

Names all_inputs(Writer& w) {
  Names inputs;
  for (size_t at = 0; at < w.layer().inputs.size(); ++at) inputs.push_back(w.input(at));
  return inputs;
}

Name wide_input(Writer& w, size_t at) {
  return w.cast(w.input(at), DataType::int64);
}

/// The layers that need an explicit batch, as they do in TensorRT.
Name write_explicit(Writer& w) {
  using enum nv::LayerType;
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  const Name x = w.input(0);
  switch (layer.type) {
    case kEINSUM: return w("Einsum", w.unified(all_inputs(w)), {{"equation", layer.setting<std::string>("equation")}});
    case kSQUEEZE: return w("Squeeze", {x, w.vector_input(1)});
    case kUNSQUEEZE: return w("Unsqueeze", {x, w.vector_input(1)});
    case kNON_ZERO: return w.cast(w("NonZero", {x}), chosen_type(w, "indices_type"));
    case kONE_HOT: return w("OneHot", {x, w.input(2), w.input(1)}, {{"axis", layer.integer("axis")}});
    case kCUMULATIVE:
      return w("CumSum", {x, w.input(1)},
               {{"exclusive", layer.integer("exclusive")}, {"reverse", layer.integer("reverse")}});
    case kSCATTER: {
      const Names data = w.unified({x, w.input(2)});
      const Names operands = {data[0], wide_input(w, 1), data[1]};
      if (layer.choice<nv::ScatterMode>("mode") == nv::ScatterMode::kND) return w("ScatterND", operands);
      return w("ScatterElements", operands, {{"axis", layer.integer("axis")}});
    }
    case kROTARY_EMBEDDING:
      return w("RotaryEmbedding", {x, w.input(1), w.input(2), layer.has_input(3) ? wide_input(w, 3) : ""},
               {{"interleaved", layer.integer("interleaved")},
                {"rotary_embedding_dim", layer.integer("rotary_embedding_dim")}});
    case kKVCACHE_UPDATE: return w("TensorScatter", {x, w.input(1), wide_input(w, 2)}, {{"axis", number(2)}});
    case kATTENTION_OUTPUT: return write_attention(w);
    case kMOE: return write_mixture_of_experts(w);
    case kGRID_SAMPLE: return write_grid_sample(w);
    case kREVERSE_SEQUENCE: return write_reverse_sequence(w);
    case kNORMALIZATION: return write_normalization(w);
    default: broken_invariant("every type of layer has a function", __FILE__, __LINE__);
  }
}

Name write_constant(Writer& w) {
  Shape shape = w.layer().shape("shape");
  shape.insert(shape.begin(), w.batch_axes(), 1);
  return w.weights("weights", nv::WeightsRole::kCONSTANT, shape);
}

Name write_single(Writer& w) {
  using enum nv::LayerType;
  const Layer& layer = w.layer();
  if (layer.scope != nullptr) return write_boundary(w);
  switch (layer.type) {
    case kCONVOLUTION:
    case kDECONVOLUTION: return write_convolution(w);
    case kFULLY_CONNECTED: return write_fully_connected(w);
    case kPOOLING: return write_pooling(w);
    case kRESIZE: return write_resize(w);
    case kACTIVATION: return write_activation(w);
    case kELEMENTWISE: return write_elementwise(w);
    case kIDENTITY: return write_identity(w);
    case kSCALE: return write_scale(w);
    case kMATRIX_MULTIPLY: return write_matrix_multiply(w);
    case kQUANTIZE:
    case kDEQUANTIZE: return write_quantization(w);
    case kFILL: return write_fill(w);
    case kSOFTMAX: return write_softmax(w);
    case kRAGGED_SOFTMAX: return write_ragged_softmax(w);
    case kCONCATENATION: return write_concatenation(w);
    case kPADDING: return write_padding(w);
    case kSHUFFLE: return write_shuffle(w);
    case kSLICE: return write_slice(w);
    case kGATHER: return write_gather(w);
    case kCONSTANT: return write_constant(w);
    case kCAST: return w.cast(w.input(0), chosen_type(w, "to_type"));
    case kUNARY: return w(chosen(w, "op", unary_operators), {w.input(0)});
    case kPARAMETRIC_RELU: return w("PRelu", w.unified(all_inputs(w)));
    case kSELECT: {
      const Names values = w.unified({w.input(1), w.input(2)});
      return w("Where", {w.input(0), values[0], values[1]});
    }
    case kREDUCE:
      return w(chosen(w, "op", reduce_operators),
               {w.input(0), w.integers(w.axes_of_mask(layer.integer("axes"), w.input(0)))},
               {{"keepdims", layer.integer("keep_dims")}});
    case kLRN:
      return w("LRN", {w.input(0)},
               {{"size", layer.integer("window_size")},
                {"alpha", layer.real("alpha")},
                {"beta", layer.real("beta")},
                {"bias", layer.real("k")}});
    case kSHAPE: {
      const Name sizes =
          w.cast(w("Shape", {w.input(0)}, {{"start", w.batch_axes()}}), w.network.release.nearest(DataType::int64));
      return w.batch_axes() == 0 ? sizes : w.reshaped(sizes, {1, -1});
    }
    case kTRIP_LIMIT:
    case kRECURRENCE:
    case kITERATOR:
    case kLOOP_OUTPUT:
    case kCONDITION:
    case kCONDITIONAL_INPUT:
    case kCONDITIONAL_OUTPUT: refuse("it belongs to no loop or conditional", "add it through one");
    default: return write_explicit(w);
  }
}

}  // namespace

Names write_layer(Writer& w) {
  if (w.layer().plugin) return write_plugin(w);
  switch (w.layer().type) {
    case nv::LayerType::kTOPK: return write_top_k(w);
    case nv::LayerType::kNMS: return write_nms(w);
    case nv::LayerType::kDYNAMIC_QUANTIZE: return write_dynamic_quantization(w);
    case nv::LayerType::kRNN_V2: return write_recurrent(w);
    default: return {write_single(w)};
  }
}

DataType chosen_type(const Writer& w, const char* key, DataType preset) {
  return w.layer().integer(key) < 0 ? preset : from_nv(w.layer().choice<nv::DataType>(key));
}

Name count_up_to(Writer& w, const Name& count) {
  return w("Range", {w.scalar(0, DataType::int64), w.reshaped(count, {}), w.scalar(1, DataType::int64)});
}

void expect_explicit_batch(const Writer& w) {
  if (w.batch_axes() > 0) refuse("it needs an explicit batch", "create the network with kEXPLICIT_BATCH");
}

}  // namespace ingot::compat
