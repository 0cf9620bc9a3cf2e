#include "base/text.h"
#include "import/array/activations.h"
#include "import/array/control.h"
#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

using Nonlinearity = std::function<Array(const Array&)>;

/// Gives the next of the node's `activation_alpha` or `activation_beta`, or else the default.
using NextParameter = std::function<double(double)>;

Nonlinearity nonlinearity_named(const std::string& name, const NextParameter& next_alpha,
                                const NextParameter& next_beta) {
  const std::string lower = to_lower(name);
  if (lower == "relu" || lower == "tanh" || lower == "sigmoid") {
    return [function = *function_named(lower)](const Array& x) { return apply(function, x); };
  }
  if (lower == "softsign") return softsign;
  if (lower == "softplus") return softplus;
  if (lower == "elu") return [a = next_alpha(1)](const Array& x) { return elu(x, a); };
  if (lower == "leakyrelu") return [a = next_alpha(0.01)](const Array& x) { return where(x < 0, x * a, x); };
  if (lower == "thresholdedrelu") return [a = next_alpha(1)](const Array& x) { return thresholded_relu(x, a); };
  if (lower == "affine") return [a = next_alpha(1), b = next_beta(0)](const Array& x) { return x * a + b; };
  if (lower == "hardsigmoid") {
    return [a = next_alpha(0.2), b = next_beta(0.5)](const Array& x) { return hard_sigmoid(x, a, b); };
  }
  if (lower == "scaledtanh") {
    return [a = next_alpha(1), b = next_beta(1)](const Array& x) { return apply(Function::tanh, x * b) * a; };
  }
  fail_validation("{} is not an activation", quote(name));
}

NextParameter parameter_reader(std::vector<float> values) {
  return [values = std::move(values), next = size_t{0}](double preset) mutable {
    return next < values.size() ? values[next++] : preset;
  };
}

/// What a layer does to the left operand of each MatMul.
using OperandRounding = Array (*)(const Array&);

/// One direction of a layer, with H hidden units and G gates.
struct Cell {
  NodeContext& node;
  Array recurrence;       ///< [H, G * H].
  Array recurrence_bias;  ///< [G * H].
  Array peepholes;        ///< [3 * H], or absent.
  std::span<const Nonlinearity> nonlinearities;
  OperandRounding rounded;

  /// `count` gates from `first` on, along the last axis.
  Array gates(const Array& all, int first, int count = 1) const {
    return slice(all, -1, recurrence.dim(0) * first, recurrence.dim(0) * count);
  }
  Array recur(const Array& hidden, int first, int count) const {
    return matmul(rounded(hidden), gates(recurrence, first, count)) + gates(recurrence_bias, first, count);
  }
  Array activate_gate(int which, const Array& x) const {
    return nonlinearities[which](node.has("clip") ? clamp(x, -node.real("clip"), node.real("clip")) : x);
  }
};

/// From the input's share of the gates [B, G * H] and the state, to the next state.
using CellStep = Arrays (*)(const Cell&, const Array&, const Arrays&);

struct RecurrentLayer {
  int gates;
  int states;
  std::vector<std::string> activations;
  CellStep step;
  OperandRounding rounded = [](const Array& x) { return x; };
};

Arrays rnn_step(const Cell& cell, const Array& input, const Arrays& state) {
  return {cell.activate_gate(0, input + cell.recur(state[0], 0, 1))};
}

Arrays gru_step(const Cell& cell, const Array& input, const Arrays& state) {
  const Array& hidden = state[0];
  const bool resets_after = cell.node.flag("linear_before_reset");
  const Array recurred = cell.recur(hidden, 0, resets_after ? 3 : 2);
  const Array update = cell.activate_gate(0, cell.gates(input, 0) + cell.gates(recurred, 0));
  const Array reset = cell.activate_gate(0, cell.gates(input, 1) + cell.gates(recurred, 1));
  const Array memory = resets_after ? reset * cell.gates(recurred, 2) : cell.recur(reset * hidden, 2, 1);
  return {(1 - update) * cell.activate_gate(1, cell.gates(input, 2) + memory) + update * hidden};
}

Arrays lstm_step(const Cell& cell, const Array& input, const Arrays& state) {
  const Array sums = input + cell.recur(state[0], 0, 4);
  const auto gate = [&](int which, const Array& memory) {
    const Array own = cell.gates(sums, which);
    return cell.activate_gate(0, cell.peepholes ? own + cell.gates(cell.peepholes, which) * memory : own);
  };
  const Array write = gate(0, state[1]);
  const Array keep = cell.node.flag("input_forget") ? 1 - write : gate(2, state[1]);
  const Array memory = keep * state[1] + write * cell.activate_gate(1, cell.gates(sums, 3));
  return {gate(1, memory) * cell.nonlinearities[2](memory), memory};
}

std::vector<Nonlinearity> read_nonlinearities(NodeContext& node, const RecurrentLayer& layer, int directions) {
  const std::vector<std::string> names = node.texts("activations", layer.activations);
  if (names.size() < layer.activations.size())
    fail_validation("it needs {} activations a direction", layer.activations.size());
  const NextParameter next_alpha = parameter_reader(node.reals("activation_alpha", std::vector<float>()));
  const NextParameter next_beta = parameter_reader(node.reals("activation_beta", std::vector<float>()));
  std::vector<Nonlinearity> all;
  for (size_t i = 0; i < directions * layer.activations.size(); ++i) {
    all.push_back(nonlinearity_named(names[i % names.size()], next_alpha, next_beta));
  }
  return all;
}

/// Over `inputs` [T, B, G * H]. Past its length a sequence keeps its state and gives zeros.
LoopResults run_direction(const Cell& cell, CellStep step, const Array& inputs, const Arrays& start,
                          const Array& lengths, bool backward) {
  LoopResults run = repeat(inputs.emitter(), inputs.dim(0), start, [&](const Array& trip, const Arrays& state) -> Trip {
    const Array time = backward ? -trip + (inputs.dim(0) - 1) : trip;
    Arrays next = step(cell, take(inputs, time, 0), state);
    if (!lengths) return {next, {next[0]}};
    const Array live = time < unsqueeze(conformed(lengths, {inputs.dim(1)}, "it needs one length a batch"), 1);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(live, next[i], state[i]);
    return {next, {where(live, next[0], 0)}};
  });
  if (backward) run.stacked[0] = flip(run.stacked[0], 0);
  return run;
}

Outputs import_layer(NodeContext& node, const RecurrentLayer& layer) {
  const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const Array x = move_axis(node.input_of_rank(0, 3), batch_first ? 1 : 0, 0);
  const Expr hidden = node.input(2).dim(2), width = hidden * layer.gates;
  const auto parameter = [&](size_t position, const Dims& shape, int side) {
    if (!node.has_input(position)) return node.emitter().full(x.type(), shape, 0);
    const bool is_state = position == 5 || position == 6;
    const Array both = move_axis(node.input(position), is_state && batch_first ? 1 : 0, 0);
    return pick(conformed(both, joined({directions}, shape), fmt::format("input {} does not fit the layer", position)),
                0, side);
  };
  const std::vector<Nonlinearity> nonlinearities = read_nonlinearities(node, layer, directions);
  const Array lengths = node.has_input(4) ? checked_lengths(node.input(4), x.dim(0)) : Array();

  std::vector<Arrays> results(1 + layer.states);
  for (int side = 0; side < directions; ++side) {
    const Array bias = parameter(3, {width * 2}, side);
    const Array inputs =
        matmul(layer.rounded(x), transpose(parameter(1, {width, x.dim(2)}, side), {1, 0})) + slice(bias, 0, 0, width);
    const Cell cell = {node,
                       transpose(parameter(2, {width, hidden}, side), {1, 0}),
                       slice(bias, 0, width, width),
                       node.has_input(7) ? parameter(7, {hidden * 3}, side) : Array(),
                       std::span(nonlinearities).subspan(side * layer.activations.size()),
                       layer.rounded};
    Arrays start;
    for (int i = 0; i < layer.states; ++i) start.push_back(parameter(5 + i, {x.dim(1), hidden}, side));
    const LoopResults run =
        run_direction(cell, layer.step, inputs, start, lengths, side == 1 || direction == "reverse");
    results[0].push_back(run.stacked[0]);
    for (int i = 0; i < layer.states; ++i) results[1 + i].push_back(run.carried[i]);
  }
  Arrays outputs;
  for (const Arrays& by_direction : results)
    outputs.push_back(move_axis(stack(by_direction, -3), -2, batch_first ? 0 : -2));
  return outputs;
}

Outputs import_rnn(NodeContext& node) {
  return import_layer(node, {1, 1, {"Tanh"}, rnn_step});
}

Outputs import_gru(NodeContext& node) {
  return import_layer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
}

Outputs import_lstm(NodeContext& node) {
  return import_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

Array rounded_to_uint8(const Array& x) {
  const ScaleAndZeroPoint params = dynamic_quant_params(x);
  return cast(minus_zero_point(quantize(x, params), params.zero_point, 0), x.type()) * params.scale;
}

/// The weights are 8-bit and transposed, with a scale for each direction or for each of its columns. The input, and the
/// hidden state at each step, are quantised by their own ranges.
Outputs import_dynamic_quantize_lstm(NodeContext& node) {
  for (const size_t position : {1, 2}) {
    const Array codes = node.input_of_rank(position, 3);
    const auto parameter = [&](size_t input) {
      const Array values = cast(node.input(input), DataType::float32);
      return broadcast_to(values.rank() == 2 ? unsqueeze(values, 1) : placed_at(flattened(values), 0, 3),
                          codes.shape());
    };
    const Array weights = (cast(codes, DataType::float32) - parameter(7 + 2 * position)) * parameter(6 + 2 * position);
    node.items()[position] = move_axis(weights, 1, 2);
  }
  return import_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, rounded_to_uint8});
}

}  // namespace

Family recurrent_operators() {
  static constexpr Operator table[] = {
      {"GRU", 1, import_gru, "A loop over time, unrolled if it has at most 16 steps; so are the other two."},
      {"LSTM", 1, import_lstm},
      {"RNN", 1, import_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 1, import_dynamic_quantize_lstm,
       "Rounds as ONNX Runtime does, but multiplies in float32.", 1},
  };
  return {"Recurrent layers", table};
}

}  // namespace ingot::frontend
