// Steps that repeat: recurrent layers, and the counted loops that a GPU unrolls.

#include "backend/device_test.h"
#include "graph/text/text.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(Sequences);

TEST_P(Sequences, RecurrentLayersTakeAnyLengthsInBothDirections) {
  struct Layer {
    const char* cell;
    int gates, states, units;
    DataType type;
  };
  for (const Layer& layer : {Layer{"lstm", 4, 2, 72, DataType::float16}, Layer{"gru", 3, 1, 13, DataType::float16},
                             Layer{"relu", 1, 1, 7, DataType::float32}}) {
    const int width = layer.gates * layer.units;
    const Graph graph = parse_graph(fmt::format(R"(
      x = input {0}[t, b, 2, {1}]
      start = input float32[{2}, b, 2, {3}]
      lengths = input int64[b]
      w = constant {0}[2, {1}, {3}] random(1)
      bias = constant float32[2, {1}] random(2)
      y = recurrent(x, w, bias, start, lengths) cell={4} reverses_last=true
      output y)",
                                                to_string(layer.type), width, layer.states, layer.units, layer.cell));
    std::vector<Tensors> input_sets;
    for (const auto& [steps, batch] : {std::pair<int64_t, int64_t>{3, 9}, {1, 1}, {0, 2}}) {
      std::vector<int64_t> lengths(batch);
      for (int64_t row = 0; row < batch; ++row) lengths[row] = steps - row % (steps + 1);
      input_sets.push_back({random_tensor(layer.type, {steps, batch, 2, width}, 3),
                            random_tensor(DataType::float32, {layer.states, batch, 2, layer.units}, 4),
                            Tensor::from({batch}, lengths)});
    }
    // The hidden state may be rounded to 16 bits.
    const double tolerance = layer.type == DataType::float16 ? 1e-2 : 1e-5;
    expect_matches(graph, input_sets,
                   [&](const Tensors& got, const Tensors& want) { return close_to(got[0], want[0], tolerance); });
  }
}

TEST_P(Sequences, CountedLoopsCarryAndStackTheirResults) {
  if (GetParam() == Device::Kind::cpu) GTEST_SKIP() << "only a GPU unrolls loops";
  expect_matches(R"(
    x = input float32[n, 8]
    w = constant float32[8, 8] random(1)
    most = constant int64[] {3}
    go = constant bool[] {1}
    a, b, all = loop(most, go, x, x, w) float32[n, 8], float32[n, 8], float32[3, n, 8] carried=2 body={
      trip = input int64[]
      more = input bool[]
      u = input float32[n, 8]
      v = input float32[n, 8]
      weights = input float32[8, 8]
      h = matmul(u, weights)
      time = cast(trip) float32
      later = add(v, time)
      sum = add(h, later)
      output more
      output sum
      output u
      output h
    }
    output a
    output b
    output all)",
                 {{5}, {1}, {0}, {300}});
}

}  // namespace
}  // namespace ingot::test
