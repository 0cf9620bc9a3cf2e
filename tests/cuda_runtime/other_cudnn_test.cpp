#include <dlfcn.h>

#include "base/io/file.h"
#include "base/text.h"
#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

using OtherCudnn = FakeGpu;

TEST_F(OtherCudnn, ThatIngotCannotUseIsLeftAloneAndNoSecondOneIsMixedIn) {
  void* hosts = dlopen(INGOT_FAKE_CUDNN, RTLD_NOW);
  ASSERT_NE(hosts, nullptr);
  setenv("INGOT_CUDA_DISABLE", "cublaslt", 1);
  const Tensor x = classifier_input(2);
  EXPECT_TRUE(close_to(build(classifier(), untimed_on(Device::cuda())).run({{"x", x}}).at("y"), classify(x)));
  SetUpTestSuite();

  EXPECT_EQ(reinterpret_cast<size_t (*)()>(dlsym(hosts, "cudnnGetVersion"))(), 90000);
  std::vector<std::string> copies = split(read_file("/proc/self/maps").text(), '\n');
  std::erase_if(copies, [](const std::string& line) { return line.find("libcudnn") == std::string::npos; });
  EXPECT_THAT(copies, testing::Each(testing::HasSubstr("fake_cuda/cudnn/")));
}

}  // namespace
}  // namespace ingot::test
