#include <NvInfer.h>

#include <cstdio>

int main() {
  std::printf("%d\n", getInferLibVersion());
}
