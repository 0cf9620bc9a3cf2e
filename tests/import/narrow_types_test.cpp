#include <gtest/gtest.h>

#include "base/data_type.h"
#include "compile/optimize.h"
#include "import/draft.h"
#include "lower/lower.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t block = 32, k = block * op::Unpack::blocks_multiple, columns = 96;

size_t constant_bytes(const Draft& draft, Device::Kind device, Precision precision) {
  size_t bytes = 0;
  const Graph graph = passes::optimize(draft.import().graph, {.device = device, .precision = precision});
  for (const Buffer& buffer : lower(graph, device).buffers) bytes += buffer.constant.byte_count();
  return bytes;
}

/// The weights' bytes, at 4 bits or fewer each, and a float32 and a byte for each block.
void expect_packed(const Draft& draft, int bits) {
  const size_t weights = k * columns * bits / 8;
  for (const auto& [device, precision] :
       {std::pair(Device::Kind::cpu, Precision::fp32), {Device::Kind::cuda, Precision::fp16}}) {
    const size_t bytes = constant_bytes(draft, device, precision);
    EXPECT_GE(bytes, weights);
    EXPECT_LE(bytes, k * columns / 2 + k / block * columns * (sizeof(float) + 1) + 64);
  }
}

TEST(NarrowTypes, WeightsStayPackedInThePlan) {
  for (const DataType type : {DataType::int4, DataType::uint4, DataType::int2, DataType::uint2}) {
    Draft draft;
    Tensor codes(type, {k, columns});
    for (int64_t i = 0; i < k * columns; ++i) set_element(codes, i, i % 13);
    const auto scales = draft.constant(random_tensor(DataType::float32, {k / block, columns}, 1));
    const auto weights =
        draft.node("DequantizeLinear", {draft.constant(codes), scales}, {{"axis", int64_t{0}}, {"block_size", block}});
    draft.node("MatMul", {draft.input("x", "n,512"), weights});
    expect_packed(draft, bits_of(type));
  }
}

TEST(NarrowTypes, MatMulNBitsStaysPackedInThePlan) {
  Draft draft;
  const auto codes = draft.constant(random_tensor(DataType::uint8, {columns, k / block, block / 2}, 1));
  const auto scales = draft.constant(random_tensor(DataType::float32, {columns, k / block}, 2));
  draft.node("MatMulNBits", {draft.input("x", "n,512"), codes, scales},
             {{"K", k}, {"N", columns}, {"block_size", block}});
  draft.model.graph.nodes.back().domain = "com.microsoft";
  expect_packed(draft, 4);
}

TEST(NarrowTypes, AreMovedButNotComputedOn) {
  Draft draft;
  const auto moved = draft.node("Transpose", {draft.input("x", "n,3", DataType::int4)});
  EXPECT_EQ(output_type(draft.import().graph), "int4[3, n]");
  draft.node("Neg", {moved});
  EXPECT_TRUE(fails_with(Code::unsupported, "(Neg): its input cannot be int4", [&] { draft.import(); }));
}

}  // namespace
}  // namespace ingot::test
