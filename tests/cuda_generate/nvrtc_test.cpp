#include <gtest/gtest.h>

#include <map>
#include <set>

#include "base/error.h"
#include "cuda_generate/samples.h"

#ifdef INGOT_HAS_CUDA
#include "backends/cuda/driver/nvrtc.h"

namespace ingot::test {
namespace {

// One source with every recipe's 32-bit kernels, or with the others: NVRTC takes longer to start than to compile one.
std::string joined_source(const std::vector<cuda::Recipe>& recipes, bool prefers_wide) {
  std::string source = "#include \"scan.cuh\"\n#include \"sort.cuh\"\n#include \"nms.cuh\"\n";
  std::set<std::string> kernels;
  for (const cuda::Recipe& recipe : recipes) {
    for (const cuda::KernelCall& call : recipe.calls) {
      const bool has_wide_version = recipe.source.find(call.entry + "_wide(") != std::string::npos;
      if (prefers_wide ? has_wide_version : call.entry.ends_with("_wide")) continue;
      const size_t name = recipe.source.find(" " + call.entry + "(") + 1;
      const size_t start = recipe.source.rfind('\n', name);
      std::string kernel = recipe.source.substr(start, recipe.source.find("\n}\n", name) + 3 - start);
      if (kernels.insert(kernel).second) source += kernel.insert(name - start, fmt::format("k{}_", kernels.size()));
    }
  }
  return source;
}

class Nvrtc : public testing::TestWithParam<int> {};

TEST_P(Nvrtc, CompilesEveryKindOfKernel) {
  try {
    cuda::nvrtc_info();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  Trials trials;
  trials.tries_small_gpu = false;
  trials.tries_best_guess_only = true;
  for (const auto add : {add_pointwise_samples, add_quantize_samples, add_transpose_samples, add_row_samples,
                         add_column_samples, add_handwritten_samples}) {
    add(trials);
  }
  // The functions take long to compile, so the architectures share the types between them.
  const std::map<int, DataType> types = {{75, DataType::bfloat16}, {80, DataType::float32}, {86, DataType::uint64},
                                         {87, DataType::boolean},  {89, DataType::int8},    {90, DataType::float64},
                                         {120, DataType::float16}};
  add_function_samples(trials, types.at(GetParam()));
  const Bytes cubin = cuda::compile_cubin(joined_source(trials.recipes(), GetParam() == 89), GetParam());
  EXPECT_TRUE(cubin.text().starts_with("\177ELF"));
  EXPECT_NE(cubin.text().find("_suppress_boxes_kernel"), std::string_view::npos);
}

TEST(NvrtcFallback, AGpuThatIsNewerThanNvrtcGetsPtx) {
  try {
    cuda::nvrtc_info();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Bytes code = cuda::compile_cubin(R"(extern "C" __global__ void kernel() {})", 990);
  EXPECT_NE(code.text().find(".target sm_90\n"), std::string_view::npos);
  EXPECT_EQ(code.text().back(), '\0');
}

INSTANTIATE_TEST_SUITE_P(Architectures, Nvrtc, testing::Values(75, 80, 86, 87, 89, 90, 120),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::test
#endif
