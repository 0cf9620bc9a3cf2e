// The oracle against results that were worked out by hand.

#include "reference/evaluate.h"

#include "graph/text/text.h"
#include "graph/verify.h"
#include "support/tensors.h"

namespace ingot {
namespace {

Tensor result_of(const std::string& statements) {
  const Graph graph = parse_graph(statements + "\noutput y");
  verify(graph);
  return reference::evaluate(graph, {})[0];
}

/// `statements` leave their result in y, and `want` is a type with its elements.
testing::AssertionResult gives(const std::string& statements, const std::string& want) {
  return test::close_to(result_of(statements), result_of("y = constant " + want), 1e-6);
}

testing::AssertionResult maps(const std::string& function, const std::string& a, const std::string& b,
                              const std::string& want) {
  return gives("a = constant " + a + "; b = constant " + b + "; y = " + function + "(a, b)", want);
}

TEST(Functions, IntegersWrapAndNeverTrap) {
  EXPECT_TRUE(maps("add", "i8[2] {127, -128}", "i8[2] {1, -1}", "i8[2] {-128, 127}"));
  EXPECT_TRUE(
      maps("div", "i64[3] {-7, 7, -9223372036854775808}", "i64[3] {2, 0, -1}", "i64[3] {-3, 0, -9223372036854775808}"));
  EXPECT_TRUE(maps("mod", "i32[3] {-7, 7, 7}", "i32[3] {3, -3, 0}", "i32[3] {2, -2, 0}"));
  EXPECT_TRUE(maps("fmod", "i32[3] {-7, 7, 7}", "i32[3] {3, -3, 0}", "i32[3] {-1, 1, 0}"));
  EXPECT_TRUE(maps("pow", "i32[4] {3, 2, -1, -1}", "i32[4] {4, -1, -3, -2}", "i32[4] {81, 0, -1, 1}"));
  EXPECT_TRUE(maps("shift_left", "u8[2] {129, 1}", "u8[2] {1, 8}", "u8[2] {2, 0}"));
  EXPECT_TRUE(maps("shift_right", "i8[3] {-8, -8, 8}", "i8[3] {1, 8, -1}", "i8[3] {-4, -1, 0}"));
  EXPECT_TRUE(maps("less", "u64[1] {1}", "u64[1] {18446744073709551615}", "bool[1] {1}"));
  EXPECT_TRUE(gives("a = constant bool[2] {0, 1}; y = bit_not(a)", "bool[2] {1, 0}"));
}

TEST(Functions, Floats) {
  EXPECT_TRUE(maps("min", "f32[3] {nan, 1, 2}", "f32[3] {1, nan, 1}", "f32[3] {nan, nan, 1}"));
  EXPECT_TRUE(maps("mod", "f32[2] {-7, 7}", "f32[2] {3, -3}", "f32[2] {2, -2}"));
  EXPECT_TRUE(maps("less_equal", "f32[3] {1, 2, nan}", "f32[3] {1, 1, 1}", "bool[3] {1, 0, 0}"));
  EXPECT_TRUE(gives("a = constant f32[4] {0.5, 1.5, 2.5, -2.6}; y = round(a)", "f32[4] {0, 2, 2, -3}"));
  EXPECT_TRUE(gives("a = constant f32[3] {nan, -2, 0}; y = sign(a)", "f32[3] {nan, -1, 0}"));
  EXPECT_TRUE(gives("a = constant f32[1] {1}; y = gelu(a)", "f32[1] {0.8413447}"));
  EXPECT_TRUE(gives("a = constant f32[1] {1}; y = gelu_tanh(a)", "f32[1] {0.8411920}"));
}

TEST(Functions, Conversions) {
  EXPECT_TRUE(gives("a = constant f32[3] {-1.9, 2.9, nan}; y = cast(a) i32", "i32[3] {-1, 2, 0}"));
  EXPECT_TRUE(gives("a = constant f32[2] {2049, 70000}; y = cast(a) f16", "f16[2] {2048, inf}"));
  EXPECT_TRUE(gives("a = constant u64[1] {9223372036854775808}; y = cast(a) f32", "f32[1] {9.223372e18}"));
  EXPECT_TRUE(gives("a = constant f32[1] {1}; y = bitcast(a) i32", "i32[1] {1065353216}"));
  EXPECT_EQ(reference::apply(Function::bitcast, std::array{Scalar(1.0)}, DataType::float16, DataType::uint16),
            Scalar(0x3c00));
}

TEST(Movement, StridedCopiesOfEveryWidthMatchTheirIndexMap) {
  for (const std::string type : {"u8", "i16", "i32", "i64"}) {
    const Tensor got = result_of("x = iota " + type +
                                 "[37, 3, 70] value=i0*210 + i1*70 + i2; z = add(x, 0)\n"
                                 "y = reindex(z) [35, 2, 3, 37] source=[36 - i3, i2, i0*2 + 1]");
    EXPECT_TRUE(
        test::close_to(got, result_of("y = iota " + type + "[35, 2, 3, 37] value=(36 - i3)*210 + i2*70 + i0*2 + 1")));
  }
}

TEST(Movement, LargePaddedAndFlattenedCopiesMatchTheirIndexMap) {
  const std::string x = "x = iota i32[100, 30, 9] value=i0*270 + i1*9 + i2; z = add(x, 1)\n";
  const Tensor got =
      result_of(x + "y = reindex(z) [101, 272] source=[i0 - 1, i1%30, i1/30] guards=[i0 - 1, 269 - i1] fill=-1");
  for (int at = 0; at < 101 * 272; ++at) {
    const int row = at / 272;
    const int column = at % 272;
    const int want = row == 0 || column >= 270 ? -1 : (row - 1) * 270 + column % 30 * 9 + column / 30 + 1;
    ASSERT_EQ(got.data<int32_t>()[at], want) << at;
  }
}

TEST(Movement, AReshapeSharesItsInput) {
  const Tensor x = test::random_tensor(DataType::float32, {6, 4}, 1);
  const Graph graph = parse_graph("x = input f32[n, 4]; y = reshape(x) [2, n, 2]; output y");
  EXPECT_EQ(reference::evaluate(graph, {&x, 1})[0].raw_data(), x.raw_data());
}

TEST(Movement, ConcatGatherAndScatter) {
  const std::string x = "x = constant i32[2, 2] {1, 2, 3, 4}; at = constant i64[3] {1, 0, 1}\n";
  EXPECT_TRUE(gives(x + "z = constant i32[2, 1] {8, 9}; y = concat(x, z) axis=1", "i32[2, 3] {1, 2, 8, 3, 4, 9}"));
  EXPECT_TRUE(gives(x + "y = gather(x, at) source=[d0, 1]", "i32[3] {4, 2, 4}"));
  const std::string scatter = x + "u = constant i32[3] {10, 20, 30}; y = scatter(x, u, at) target=[0, d0]";
  EXPECT_TRUE(gives(scatter, "i32[2, 2] {20, 30, 3, 4}"));
  EXPECT_TRUE(gives(scatter + " combine=sum", "i32[2, 2] {21, 42, 3, 4}"));
  EXPECT_TRUE(test::fails_with(Error::Code::invalid_argument, "\"y\" (gather): index 2 is out of range",
                               [&] { result_of(x + "far = add(at, 1); y = gather(x, far) source=[d0, 0]"); }));
}

TEST(Rows, ReduceScanAndTopK) {
  const std::string x = "x = constant f32[3, 2] {1, nan, 3, 5, 3, 4}\n";
  EXPECT_TRUE(gives(x + "y = reduce(x) reduction=max axes=[0]", "f32[1, 2] {3, nan}"));
  EXPECT_TRUE(gives(x + "y = scan(x) axis=0 exclusive=true reverse=true", "f32[3, 2] {6, 9, 3, 4, 0, 0}"));
  EXPECT_TRUE(gives(x + "v, y = top_k(x) k=2 axis=0", "i64[2, 2] {1, 0, 2, 1}"));
  EXPECT_TRUE(gives(x + "y, p = top_k(x) k=2 axis=0 largest=false", "f32[2, 2] {1, 4, 3, 5}"));
  EXPECT_TRUE(gives("x = constant f32[2, 0] {}; y = reduce(x) reduction=product axes=[1]", "f32[2, 1] {1, 1}"));
  EXPECT_TRUE(gives("x = constant f32[2] {0, 1.0986123}; y = softmax(x)", "f32[2] {0.25, 0.75}"));
  EXPECT_TRUE(gives("x = constant f32[2] {1, 7}; y = normalize(x) axes=[0] epsilon=7", "f32[2] {-0.75, 0.75}"));
}

TEST(Rows, NonMaxSuppressionKeepsBoxesInOrder) {
  const std::string boxes =
      "b = constant f32[1, 5, 4] {0,0,2,2, 0,0,2,3, 5,5,6,6, 0,1,2,3, 8,8,9,9}\n"
      "e = constant bool[1, 5] {1, 1, 0, 1, 1}; most = constant i64[] {2}\n";
  EXPECT_TRUE(gives(boxes + "limit = constant f32[] {0.5}; y = nms(b, e, limit, most)", "bool[1, 5] {1, 0, 0, 1, 0}"));
}

TEST(Contractions, MatMulAndItsEpilogue) {
  const std::string operands =
      "a = constant f32[2, 1, 2] {1, 2, 3, 4}; b = constant f32[2, 2] {1, -1, 2, -2}\n"
      "c = constant f32[2] {1, 1}; r = constant f32[2, 1, 2] {10, 10, 2, 2}\n"
      "y = matmul(a, b, c, r) has_bias=true activation=relu residual=";
  EXPECT_TRUE(gives(operands + "before_activation", "f32[2, 1, 2] {16, 6, 14, 0}"));
  EXPECT_TRUE(gives(operands + "after_activation", "f32[2, 1, 2] {16, 10, 14, 2}"));
  EXPECT_TRUE(gives("a = constant i32[2, 1, 2] {1, 2, 3, 4}; b = constant i32[2, 2, 1] {1, -1, 2, 2}; y = matmul(a, b)",
                    "i32[2, 1, 1] {-1, 14}"));
}

TEST(Contractions, Convolutions) {
  const std::string operands = "x = constant f32[1, 4, 1] {1, 2, 3, 4}; w = constant f32[1, 2, 1] {1, 10}\n";
  EXPECT_TRUE(gives(operands + "y = conv(x, w) strides=[2] pads_begin=[1] pads_end=[1]", "f32[1, 3, 1] {10, 32, 4}"));
  EXPECT_TRUE(gives(operands + "y = conv(x, w) dilations=[2]", "f32[1, 2, 1] {31, 42}"));
  EXPECT_TRUE(gives(operands + "y = conv(x, w) strides=[2] pads_begin=[1] pads_end=[-1] transposed=true",
                    "f32[1, 8, 1] {10, 2, 20, 3, 30, 4, 40, 0}"));
  EXPECT_TRUE(gives("x = constant f32[1, 1, 2] {1, 2}; w = constant f32[4, 1, 1] {1, 2, 3, 4}; y = conv(x, w) groups=2",
                    "f32[1, 1, 4] {1, 2, 6, 8}"));
}

TEST(Contractions, CausalAttention) {
  EXPECT_TRUE(
      gives("q = constant f32[1, 1, 2, 1] {1, 2}; k = constant f32[1, 1, 2, 1] {0, 1.0986123}\n"
            "v = constant f32[1, 1, 2, 1] {4, 8}; y = attention(q, k, v) scale=0.5 causal=true",
            "f32[1, 1, 2, 1] {4, 7}"));
}

TEST(ControlFlow, SizesComeFromDataAndFromBranches) {
  const auto counting_to = [](const std::string& count) {
    return "size n max=3; k = constant i64[] {" + count + "}; read_size(k) defines=[n]; y = iota i64[n] value=i0";
  };
  EXPECT_TRUE(gives(counting_to("3"), "i64[3] {0, 1, 2}"));
  EXPECT_TRUE(test::fails_with(Error::Code::invalid_argument, "n is 4, outside its range",
                               [&] { result_of(counting_to("4")); }));
  EXPECT_TRUE(gives(R"(
      c = constant bool[] {0}; x = constant f32[1] {5}
      z = if(c, x) f32[n] defines=[n] then_branch={ a = input f32[1]; output a } else_branch={
        a = input f32[1]; b = concat(a, a); output b
      }
      y = reshape(z) [1, n])",
                    "f32[1, 2] {5, 5}"));
}

TEST(ControlFlow, LoopsCarryGrowingValuesAndStack) {
  const auto doubling = [](const std::string& most, const std::string& results) {
    return "most = constant i64[] {" + most + "}; go = constant bool[] {1}; x = constant i64[1] {7}\n" + results +
           R"( = loop(most, go, x) i64[n], i64[trips] defines=[n, trips] carried=1 body={
          trip = input i64[]; go = input bool[]; a = input i64[m]
          b = concat(a, a); length = iota i64[] value=m; more = less(trip, 1)
          output more, b, length
        })";
  };
  EXPECT_TRUE(gives(doubling("9", "y, s"), "i64[4] {7, 7, 7, 7}"));
  EXPECT_TRUE(gives(doubling("9", "c, y"), "i64[2] {1, 2}"));
  EXPECT_TRUE(gives(doubling("1", "c, y"), "i64[1] {1}"));
  EXPECT_TRUE(gives(doubling("0", "c, y"), "i64[0] {}"));
}

}  // namespace
}  // namespace ingot
