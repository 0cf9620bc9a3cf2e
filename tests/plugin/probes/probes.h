#pragma once

#include <ingot/plugin_class.h>

#include <mutex>
#include <set>

// Plugins for tests. Where nvcc exists each has a CUDA launch, which does what its CPU function does.

namespace probes {

using ingot::plugin::Attributes;
using ingot::plugin::Call;
using ingot::plugin::Types;

/// On the device of the call.
void multiply(const Call& call, const float* from, float* to, int64_t count, float factor);
#ifdef WITH_CUDA
void multiply_on_gpu(void* stream, const float* from, float* to, int64_t count, float factor);
/// Waits for the stream, which breaks a capture.
void multiply_through_host(void* stream, const float* from, float* to, int64_t count, float factor);
#endif

struct Probe {
  static constexpr const char* domain = "test";
  static constexpr int version = 1;
  static Types outputs(const Types& inputs) { return {inputs.at(0)}; }
};

/// What all copies of a `Scale` have seen.
struct Census {
  std::mutex mutex;
  std::set<const void*> instances;
  std::set<const void*> workspaces;
  int calls = 0;
};

/// x * factor, by way of its workspace.
struct Scale : Probe {
  static constexpr const char* name = "Scale";
  static constexpr bool capturable = true;

  float factor = 1;
  std::shared_ptr<Census> census = std::make_shared<Census>();

  void attributes(Attributes& visit) { visit("factor", factor); }
  static size_t workspace(const Call& call) { return call.input(0).element_count() * sizeof(float); }
  void cpu(const Call& call) const;
#ifdef WITH_CUDA
  void cuda(const Call& call) const { cpu(call); }
#endif
};

/// x times the number of its runs so far, which a replayed CUDA graph would get wrong.
struct Counting : Probe {
  static constexpr const char* name = "Counting";

  float runs = 0;

  void cpu(const Call& call) {
    multiply(call, call.input(0).data<float>(), call.output(0).data<float>(), call.input(0).element_count(), ++runs);
  }
#ifdef WITH_CUDA
  void cuda(const Call& call) { cpu(call); }
#endif
};

/// 2 x. It claims to be capturable, and is not.
struct Waiting : Probe {
  static constexpr const char* name = "Waiting";
  static constexpr bool capturable = true;

  static void cpu(const Call& call);
#ifdef WITH_CUDA
  static void cuda(const Call& call);
#endif
};

/// 2 x, with the fault that its attribute names.
struct Faulty {
  static constexpr const char* domain = "test";
  static constexpr const char* name = "Faulty";
  static constexpr int version = 1;

  std::string fault;

  void attributes(Attributes& visit) { visit("fault", fault); }
  Types outputs(const Types& inputs) const;
  static size_t workspace(const Call& /*call*/) { return 2 * sizeof(float); }
  void cpu(const Call& call) const;
#ifdef WITH_CUDA
  void cuda(const Call& call) const { cpu(call); }
#endif
};

/// (x [n], order [k] as int64) gives the first half of x, and x at the positions in `order`. It has no CUDA launch.
struct Pick {
  static constexpr const char* domain = "test";
  static constexpr const char* name = "Pick";
  static constexpr int version = 3;

  static Types outputs(const Types& inputs);
  static void cpu(const Call& call);
};

}  // namespace probes
