#include <sys/mman.h>

#include "backends/cuda/generate/generate.h"
#include "cuda_shim/grid.h"
#include "cuda_shim/host_module.h"
#include "cuda_shim/shim.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

Sizes sizes_of(const Shape& values) {
  Sizes sizes;
  for (int id = 0; id < values.size(); ++id) sizes.set(id, values[id]);
  return sizes;
}

// A graph that lowers to one step, and the best guess for it.
struct OneStep {
  explicit OneStep(const std::string& text, const Shape& typical = {})
      : program(lower(parse_graph(text), Device::Kind::cuda)), step(program.steps.at(0)) {
    EXPECT_EQ(program.steps.size(), 1);
    const StepOptions options = {.typical_sizes = sizes_of(typical)};
    const auto& family =
        std::holds_alternative<op::Scatter>(step.work) ? cuda::handwritten_kernels : cuda::generated_kernels;
    step.tactic.name = family.tactics(step, options, cuda_target()).at(0);
    recipe = family.recipe(step, options, cuda_target());
  }

  std::vector<Tensor> buffers(const std::vector<Tensor>& inputs, const Sizes& sizes = {}) const {
    std::vector<Tensor> tensors;
    for (const Buffer& buffer : program.buffers)
      tensors.emplace_back(buffer.type.element, evaluate(buffer.type.shape, sizes));
    for (size_t k = 0; k < inputs.size(); ++k) tensors[program.inputs[k]] = inputs[k];
    return tensors;
  }

  Program program;
  Step step;
  cuda::Recipe recipe;
};

// Address space, of which only the touched pages take memory.
class SparseBytes {
 public:
  explicit SparseBytes(int64_t count)
      : count_(count),
        start_(mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  ~SparseBytes() { munmap(start_, count_); }

  int64_t address() const { return reinterpret_cast<intptr_t>(start_); }
  int8_t& from_end(int64_t distance) const { return static_cast<int8_t*>(start_)[count_ - distance]; }

 private:
  int64_t count_;
  void* start_;
};

// Runs the last two blocks of each line of the grid.
void run_last_blocks(const cuda::Recipe& recipe, const Sizes& sizes, const SparseBytes& x, const SparseBytes& y) {
  ASSERT_EQ(recipe.calls.size(), 2);
  EXPECT_EQ(evaluate(recipe.calls[0].grid[0], sizes), 0);
  const cuda::KernelCall& call = recipe.calls[1];
  std::vector<int64_t> values;
  for (const cuda::Argument& argument : call.arguments) {
    const auto* address = std::get_if<cuda::Address>(&argument);
    const auto* integer = std::get_if<cuda::Integer>(&argument);
    int64_t& value = values.emplace_back(0);  // Forwards.
    if (address != nullptr) value = (address->of == cuda::Address::Of::input ? x : y).address();
    if (integer != nullptr) value = evaluate(integer->value, sizes);
  }
  std::vector<void*> arguments;
  for (int64_t& value : values) arguments.push_back(&value);
  const int64_t width = evaluate(call.grid[0], sizes);
  run_grid(HostModule({{recipe.source, {call.entry}}}).entry(0, 0),
           {.blocks = {width, evaluate(call.grid[1], sizes), 1},
            .threads = call.threads,
            .shared_bytes = evaluate(call.shared_bytes, sizes),
            .arguments = arguments.data(),
            .first_block = width - 2});
}

TEST(Limits, IndicesHave32BitsWhileTheSizesAllow) {
  EXPECT_EQ(OneStep("x = input int8[1000, 48]\n y = neg(x)\n output y").recipe.calls.size(), 1);
  const OneStep dynamic("x = input int8[n, 48]\n y = neg(x)\n output y", {1});
  EXPECT_GT(evaluate(dynamic.recipe.calls.at(0).grid[0], sizes_of({10'000'000})), 0);
  EXPECT_EQ(evaluate(dynamic.recipe.calls.at(1).grid[0], sizes_of({10'000'000})), 0);
}

TEST(Limits, PointwiseKernelsReachPastFourBillionElements) {
  const OneStep flip("x = input int8[n, 48]\n y = reindex(x) [n, 48] source=[i0, 47 - i1]\n output y", {1});
  const int64_t rows = 100'000'001;
  const SparseBytes x(rows * 48);
  const SparseBytes y(rows * 48);
  x.from_end(48) = 7;
  run_last_blocks(flip.recipe, sizes_of({rows}), x, y);
  EXPECT_EQ(y.from_end(1), 7);
}

TEST(Limits, AGridTooLongForOneAxisGoesOnAlongTheNext) {
  const OneStep sum("x = input int8[n, m]\n y = reduce(x) reduction=sum axes=[1]\n output y", {1, 1000});
  const Sizes sizes = sizes_of({any_size.max, 2});
  EXPECT_EQ(evaluate(sum.recipe.calls.at(1).grid[1], sizes), 2);
  const SparseBytes x(any_size.max * 2);
  const SparseBytes y(any_size.max);
  x.from_end(1) = 3;
  x.from_end(2) = 4;
  run_last_blocks(sum.recipe, sizes, x, y);
  EXPECT_EQ(y.from_end(1), 7);
}

TEST(Limits, ABadSubscriptRaisesTheFaultAndTouchesNothingOutside) {
  const OneStep cases[] = {
      OneStep("x = input float32[n]\n ids = input int64[2]\n y = gather(x, ids) source=[d0]\n output y"),
      OneStep("x = input float32[n]\n ids = input int64[2]\n u = input float32[2]\n"
              "y = scatter(x, u, ids) target=[d0]\n output y")};
  const HostRecipes compiled({cases[0].recipe, cases[1].recipe});
  for (size_t number = 0; number < 2; ++number) {
    const auto fault = [&](int64_t length, int64_t subscript) {
      const Sizes sizes = sizes_of({length});
      auto buffers = cases[number].buffers(
          {Tensor(DataType::float32, {length}), Tensor::from<int64_t>({2}, {0, subscript})}, sizes);
      return compiled.run(number, cases[number].step, sizes, buffers);
    };
    EXPECT_EQ(fault(3, 2), 0);
    EXPECT_EQ(fault(3, 3), 1);
    EXPECT_EQ(fault(3, -1), 1);
    EXPECT_EQ(fault(3, int64_t{1} << 32), 1);
    EXPECT_EQ(fault(0, 0), 1);
  }
}

TEST(Epilogue, IsAppliedInPlace) {
  const OneStep matmul(R"(
    x = input float32[2, 2]
    w = input float32[2, 4]
    b = input float32[4]
    y = matmul(x, w, b) has_bias=true activation=relu
    output y)");
  const Epilogue rest = std::get<op::MatMul>(matmul.step.work).epilogue;
  std::vector<Tensor> buffers = matmul.buffers({});
  buffers[matmul.program.inputs[2]] = Tensor::from<float>({4}, {1, 2, 3, 4});
  Tensor& result = buffers[matmul.program.outputs[0]];
  result = Tensor::from<float>({2, 4}, {-2, -1, 0, 1, 5, -5, 5, -5});
  HostRecipes({cuda::epilogue_recipe(matmul.step, rest, {}, cuda_target())}).run(0, matmul.step, {}, buffers);
  EXPECT_TRUE(close_to(result, Tensor::from<float>({2, 4}, {0, 1, 3, 5, 6, 0, 8, 0})));
}

}  // namespace
}  // namespace ingot::test
