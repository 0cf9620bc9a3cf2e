#include "cuda_shim/shim.h"

#include "support/tensors.h"

// The other tests rely on the shim, so these show that it detects faulty kernels.

namespace ingot::test {
namespace {

enum Sample { reverses, lacks_barrier, deadlocks, never_awaits, reads_early, overruns, misaligns };

const HostRecipes& samples() {
  static const HostRecipes compiled = [] {
    const char* bodies[] = {
        "await_previous_kernel(); tile[t] = shuffle_xor(x[t], 1); __syncthreads(); y[t] = tile[(63 - t) ^ 1];",
        "await_previous_kernel(); tile[t] = x[t]; y[t] = tile[63 - t];",
        "await_previous_kernel(); if (t == 0) shuffle(t, 0); else __syncthreads();",
        "",
        "y[t] = x[t]; await_previous_kernel();",
        "await_previous_kernel(); y[t] = x[t + 1];",
        "await_previous_kernel(); y[t] = load<4>(x + 1)[0];",
    };
    std::vector<cuda::Recipe> recipes;
    for (const std::string body : bodies) {
      recipes.push_back(
          {"#include \"prelude.cuh\"\nextern \"C\" __global__ void sample(const float* x, float* y) {\n"
           "float* tile = dynamic_shared<float>(); const int t = threadIdx.x;" +
               body + "}",
           {{.entry = "sample",
             .threads = 64,
             .shared_bytes = 256,
             .arguments = {cuda::Address{}, cuda::Address{cuda::Address::Of::output}}}}});
    }
    return HostRecipes(recipes);
  }();
  return compiled;
}

bool reverses_its_input(Sample sample) {
  const Step step = {.inputs = {{.buffer = 0}}, .outputs = {{.buffer = 1}}};
  Tensor buffers[] = {random_tensor(DataType::float32, {64}, 1), Tensor(DataType::float32, {64})};
  samples().run(sample, step, {}, buffers);
  const float* input = buffers[0].data<float>();
  return std::equal(input, input + 64, std::reverse_iterator(buffers[1].data<float>() + 64));
}

TEST(Shim, RunsBarriersAndShufflesAndCatchesFaultyKernels) {
  EXPECT_TRUE(reverses_its_input(reverses));
  EXPECT_FALSE(reverses_its_input(lacks_barrier));
  EXPECT_TRUE(fails_with(Error::Code::internal, "for ever", [] { reverses_its_input(deadlocks); }));
  EXPECT_TRUE(fails_with(Error::Code::internal, "never awaits", [] { reverses_its_input(never_awaits); }));
  EXPECT_TRUE(reverses_its_input(reverses));
  EXPECT_DEATH(reverses_its_input(reads_early), "use-after-poison");
  EXPECT_DEATH(reverses_its_input(overruns), "heap-buffer-overflow");
  EXPECT_DEATH(reverses_its_input(misaligns), "misaligned");
}

}  // namespace
}  // namespace ingot::test
