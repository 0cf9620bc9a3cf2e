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
  std::optional<op::Recurrent::Cell> cell;  ///< What it is with default attributes.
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
    const Array live = time < unsqueeze(lengths, 1);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(live, next[i], state[i]);
    return {next, {where(live, next[0], 0)}};
  });
  if (backward) run.stacked[0] = flip(run.stacked[0], 0);
  return run;
}

/// The cell of the `op::Recurrent` that does the same as the node, if one does.
std::optional<op::Recurrent::Cell> standard_cell(NodeContext& node, const RecurrentLayer& layer) {
  const std::vector<std::string> names = node.texts("activations", layer.activations);
  const auto are_all = [&](const std::vector<std::string>& wanted) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (to_lower(names[i]) != to_lower(wanted[i % wanted.size()])) return false;
    }
    return true;
  };
  const bool is_plain = !node.has("clip") && !node.has_input(7) && !node.flag("input_forget") &&
                        (layer.cell != op::Recurrent::Cell::gru || node.flag("linear_before_reset"));
  if (!is_plain || node.input(0).type() == DataType::float64) return std::nullopt;
  if (layer.cell == op::Recurrent::Cell::tanh && are_all({"Relu"})) return op::Recurrent::Cell::relu;
  return are_all(layer.activations) ? layer.cell : std::nullopt;
}

/// The operands of all directions. The states are [directions, batch, units].
struct LayerOperands {
  Array x, input_weights, weights, biases, lengths;
  Arrays start;
};

/// Gives the hidden states [T, D, B, H], then the final states [D, B, H].
Arrays run_as_one_node(const LayerOperands& in, op::Recurrent how) {
  Emitter& emitter = in.x.emitter();
  const Expr steps = in.x.dim(0), batch = in.x.dim(1), directions = in.weights.dim(0), width = in.weights.dim(1);
  const Array projected =
      matmul(in.x, transpose(merge_axes(in.input_weights, 0), {1, 0})) + merge_axes(slice(in.biases, 1, 0, width), 0);
  Builder& builder = emitter.builder();
  const Values inputs = {reshape(projected, {steps, batch, directions, width}).value(), in.weights.value(),
                         cast(slice(in.biases, 1, width, width), DataType::float32).value(),
                         cast(move_axis(stack(in.start, 0), 1, 2), DataType::float32).value(),
                         in.lengths ? in.lengths.value() : builder.iota({DataType::int64, {batch}}, steps)};
  const Array all = move_axis(cast(emitter.wrap(builder.recurrent(inputs, how)), in.x.type()), 1, 2);
  Arrays results = {slice(all, 0, 0, steps)};
  for (int i = 0; i < how.states(); ++i) results.push_back(reshape(slice(all, 0, steps + i, 1), in.start[i].shape()));
  return results;
}

Outputs import_layer(NodeContext& node, const RecurrentLayer& layer) {
  const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const Array x = move_axis(node.input_of_rank(0, 3), batch_first ? 1 : 0, 0);
  const Expr hidden = node.input(2).dim(2), width = hidden * layer.gates;
  const auto parameter = [&](size_t position, const Dims& shape) {
    const Dims all = joined({directions}, shape);
    if (!node.has_input(position)) return node.emitter().full(x.type(), all, 0);
    const bool is_state = position == 5 || position == 6;
    return conformed(move_axis(node.input(position), is_state && batch_first ? 1 : 0, 0), all,
                     fmt::format("input {} does not fit the layer", position));
  };
  const std::vector<Nonlinearity> nonlinearities = read_nonlinearities(node, layer, directions);
  LayerOperands in = {x, parameter(1, {width, x.dim(2)}), parameter(2, {width, hidden}), parameter(3, {width * 2})};
  if (node.has_input(4)) {
    in.lengths = conformed(checked_lengths(node.input(4), x.dim(0)), {x.dim(1)}, "it needs one length a batch");
  }
  for (int i = 0; i < layer.states; ++i) in.start.push_back(parameter(5 + i, {x.dim(1), hidden}));

  Arrays outputs;
  const auto add_output = [&](const Array& result) { outputs.push_back(move_axis(result, -2, batch_first ? 0 : -2)); };
  if (const auto cell = standard_cell(node, layer); cell && x.dim(0) != 1) {
    std::ranges::for_each(run_as_one_node(in, {*cell, direction != "forward"}), add_output);
    return outputs;
  }

  std::vector<Arrays> results(1 + layer.states);
  for (int side = 0; side < directions; ++side) {
    const Array bias = pick(in.biases, 0, side);
    const Array inputs =
        matmul(layer.rounded(x), transpose(pick(in.input_weights, 0, side), {1, 0})) + slice(bias, 0, 0, width);
    const Cell cell = {node,
                       transpose(pick(in.weights, 0, side), {1, 0}),
                       slice(bias, 0, width, width),
                       node.has_input(7) ? pick(parameter(7, {hidden * 3}), 0, side) : Array(),
                       std::span(nonlinearities).subspan(side * layer.activations.size()),
                       layer.rounded};
    Arrays start;
    for (const Array& state : in.start) start.push_back(pick(state, 0, side));
    const LoopResults run =
        run_direction(cell, layer.step, inputs, start, in.lengths, side == 1 || direction == "reverse");
    results[0].push_back(run.stacked[0]);
    for (int i = 0; i < layer.states; ++i) results[1 + i].push_back(run.carried[i]);
  }
  for (const Arrays& by_direction : results) add_output(stack(by_direction, -3));
  return outputs;
}

Outputs import_rnn(NodeContext& node) {
  return import_layer(node, {1, 1, {"Tanh"}, rnn_step, op::Recurrent::Cell::tanh});
}

Outputs import_gru(NodeContext& node) {
  return import_layer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step, op::Recurrent::Cell::gru});
}

Outputs import_lstm(NodeContext& node) {
  return import_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, op::Recurrent::Cell::lstm});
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
  return import_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, std::nullopt, rounded_to_uint8});
}

}  // namespace

Family recurrent_operators() {
  static constexpr Operator table[] = {
      {"GRU", 1, import_gru,
       "One step, as are the other two. Clipping, peepholes, other activations, float64 or `linear_before_reset=0` "
       "make it a slower loop over time."},
      {"LSTM", 1, import_lstm},
      {"RNN", 1, import_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 1, import_dynamic_quantize_lstm,
       "Rounds as ONNX Runtime does, but multiplies in float32.", 1},
  };
  return {"Recurrent layers", table};
}

}  // namespace ingot::frontend
