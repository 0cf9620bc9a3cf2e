#pragma once

#include <ingot/plugin_class.h>

// The CPU functions are in plugins.cpp, and their CUDA twins in plugins.cu.

namespace yolo {

using ingot::plugin::Call;
using ingot::plugin::Types;

struct LeakyRelu {
  static constexpr const char* domain = "yolo";
  static constexpr const char* name = "LeakyRelu";
  static constexpr int version = 1;
  static constexpr bool capturable = true;

  float slope = 0.01F;

  void attributes(ingot::plugin::Attributes& visit) { visit("slope", slope); }
  Types outputs(const Types& inputs) const;
  void cpu(const Call& call) const;
#ifdef WITH_CUDA
  void cuda(const Call& call) const;
#endif
};

/// Repeats each pixel of [N, C, H, W].
struct Upsample {
  static constexpr const char* domain = "yolo";
  static constexpr const char* name = "Upsample";
  static constexpr int version = 1;
  static constexpr bool capturable = true;

  int factor = 1;

  void attributes(ingot::plugin::Attributes& visit) { visit("factor", factor); }
  Types outputs(const Types& inputs) const;
  void cpu(const Call& call) const;
#ifdef WITH_CUDA
  void cuda(const Call& call) const;
#endif
};

}  // namespace yolo
