// IRNNv2Layer, as one of ONNX's RNN, LSTM or GRU for each of its layers.

#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

using Gate = nv::RNNGateType;

struct Cell {
  const char* op_type;
  std::vector<Gate> gates;  ///< In ONNX's order.
  const char* activation = nullptr;
};

Name joined(Writer& w, const Names& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : w("Concat", parts, {{"axis", axis}});
}

class RecurrentWriter {
 public:
  explicit RecurrentWriter(Writer& w)
      : w_(w),
        layer_(w.layer()),
        cell_(chosen<Cell>(w, "op",
                           {{"RNN", {Gate::kINPUT}, "Relu"},
                            {"RNN", {Gate::kINPUT}, "Tanh"},
                            {"LSTM", {Gate::kINPUT, Gate::kOUTPUT, Gate::kFORGET, Gate::kCELL}},
                            {"GRU", {Gate::kUPDATE, Gate::kRESET, Gate::kHIDDEN}}})),
        directions_(chosen(w, "direction", {1, 2})),
        hidden_(layer_.integer("hidden_size")),
        x_(w.with_whole_batch(w.input(0))),
        leading_(w.rank(x_) - 2) {}

  Names write() {
    const int64_t depth = layer_.integer("num_layers"), states = layer_.outputCount() - 1;
    if (depth < 1 || hidden_ < 1) refuse("it has no layers, or no hidden state", "give both a size");
    if (leading_ < w_.batch_axes() || w_.size(x_, leading_) != layer_.integer("max_seq_length")) {
      refuse("its input is " + to_string(w_.type(x_)), "end it with the longest length and the width");
    }
    if (states == 1 && layer_.has_input(2)) refuse("it has a cell state, and is no LSTM", "leave that out");
    const Name lengths = layer_.has_input(3) ? w_.reshaped(w_.with_whole_batch(w_.input(3)), {-1}) : "";
    Name sequence = time_first(x_);
    std::vector<Names> finals(states);
    for (int64_t level = 0; level < depth; ++level) {
      Names operands = {sequence, matrices(level, true, w_.size(sequence, 2)), matrices(level, false, hidden_),
                        biases(level), lengths};
      for (int64_t state = 0; state < states; ++state) operands.push_back(initial_state(1 + state, level, depth));
      const Names results = w_.several(static_cast<int>(1 + states), cell_.op_type, operands, attributes());
      sequence = w_.reshaped(w_.transposed(results[0], {0, 2, 1, 3}), {0, 0, directions_ * hidden_});
      for (int64_t state = 0; state < states; ++state) finals[state].push_back(results[1 + state]);
    }
    Names outputs = {batch_first(sequence)};
    for (const Names& state : finals) outputs.push_back(batch_first(joined(w_, state, 0)));
    return outputs;
  }

 private:
  /// From [N1, ..., Np, A, B] to [A, N, B], and back.
  Name time_first(const Name& x) const {
    return w_.transposed(w_.reshaped(x, {-1, w_.size(x, leading_), w_.size(x, leading_ + 1)}), {1, 0, 2});
  }
  Name batch_first(const Name& x) const {
    const Name shape = joined(w_, {w_.sizes(x_, 0, leading_), w_.integers({w_.size(x, 0), w_.size(x, 2)})}, 0);
    return w_("Reshape", {w_.transposed(x, {1, 0, 2}), shape});
  }

  NodeAttributes attributes() const {
    NodeAttributes all = {{"hidden_size", hidden_},
                          {"direction", std::string(directions_ == 2 ? "bidirectional" : "forward")}};
    if (cell_.activation != nullptr) all["activations"] = std::vector<std::string>(directions_, cell_.activation);
    if (layer_.choice<nv::RNNOperation>("op") == nv::RNNOperation::kGRU) all["linear_before_reset"] = number(1);
    return all;
  }

  Name gate_weights(bool is_bias, int64_t index, Gate gate, bool is_input, const Shape& shape) const {
    const nv::detail::GateKey key(is_bias, static_cast<int32_t>(index), gate, is_input);
    if (!layer_.has(key.text)) refuse(fmt::format("it has no {}", key.text), "set each gate's weights and biases");
    return w_.cast(w_.weights(key.text, nv::WeightsRole::kANY, shape), w_.element(x_));
  }

  Name matrices(int64_t level, bool is_input, int64_t width) const {
    const bool is_skipped = is_input && level == 0 && chosen(w_, "input_mode", {false, true});
    if (is_skipped && width != hidden_) refuse("its input is not as wide as its hidden state", "use kLINEAR");
    Names parts;
    for (int64_t index = level * directions_; index < (level + 1) * directions_; ++index) {
      for (const Gate gate : cell_.gates) {
        parts.push_back(is_skipped ? w_("EyeLike", {w_.constant(Tensor(w_.element(x_), {width, width}))})
                                   : gate_weights(false, index, gate, is_input, {hidden_, width}));
      }
    }
    return w_.reshaped(joined(w_, parts, 0), {directions_, -1, width});
  }

  Name biases(int64_t level) const {
    Names parts;
    for (int64_t index = level * directions_; index < (level + 1) * directions_; ++index) {
      for (const bool is_input : {true, false}) {
        for (const Gate gate : cell_.gates) parts.push_back(gate_weights(true, index, gate, is_input, {hidden_}));
      }
    }
    return w_.reshaped(joined(w_, parts, 0), {directions_, -1});
  }

  Name initial_state(size_t input, int64_t level, int64_t depth) const {
    if (!layer_.has_input(input)) return "";
    const Name all = time_first(w_.with_whole_batch(w_.input(input)));
    if (w_.size(all, 0) != depth * directions_)
      refuse("a state does not fit its layers", "give one for each direction");
    return w_("Slice", {all, w_.integers({level * directions_}), w_.integers({(level + 1) * directions_})});
  }

  Writer& w_;
  const Layer& layer_;
  const Cell cell_;
  const int64_t directions_, hidden_;
  const Name x_;
  const int64_t leading_;
};

}  // namespace

Names write_recurrent(Writer& w) {
  return RecurrentWriter(w).write();
}

}  // namespace ingot::compat
