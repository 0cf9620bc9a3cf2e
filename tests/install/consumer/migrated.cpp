#include <NvInfer.h>

#include <cstdio>

int main() {
  std::printf("%d\n", getInferLibVersion());
  return getPluginRegistry()->getPluginCreator("EfficientNMS_TRT", "1") != nullptr ? 0 : 1;
}
