#pragma once

// The C interface between Ingot and a plugin. A C++ plugin needs only <ingot/plugin_class.h>, which is built on it.
//
// A later version adds fields at the ends of IngotPlugin, IngotCall and IngotShapeCall, and Ingot keeps loading the
// earlier ones. What Ingot passes to a function lasts until that function returns, and no exception may leave one.

// NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_PLUGIN_ABI_VERSION 1

/// Where a function that fails, and so returns non-zero, says why. It starts as zeros.
typedef struct IngotMessage {
  char text[1024];
} IngotMessage;

/// Dense and row-major.
typedef struct IngotTensor {
  void* data;
  int32_t type;  ///< Numbered as in ONNX: 1 is float32.
  int32_t rank;
  const int64_t* shape;
} IngotTensor;

/// Numbered as in ONNX.
enum {
  INGOT_ATTRIBUTE_FLOAT = 1,   ///< A float32 of rank 0.
  INGOT_ATTRIBUTE_INT = 2,     ///< An int64 of rank 0.
  INGOT_ATTRIBUTE_STRING = 3,  ///< A uint8 vector, with no terminator.
  INGOT_ATTRIBUTE_TENSOR = 4,
  INGOT_ATTRIBUTE_FLOATS = 6,  ///< A float32 vector.
  INGOT_ATTRIBUTE_INTS = 7,    ///< An int64 vector.
};

typedef struct IngotAttribute {
  const char* name;
  int32_t kind;
  IngotTensor value;  ///< On the host, and read-only.
} IngotAttribute;

/// Stands for an integer expression over the sizes of a run, within one IngotShapeCall. It is not the number itself.
typedef int32_t IngotSize;

enum {
  INGOT_SIZE_ADD,
  INGOT_SIZE_SUBTRACT,
  INGOT_SIZE_MULTIPLY,
  INGOT_SIZE_DIVIDE,  ///< Rounds down. The divisor must be positive.
  INGOT_SIZE_MIN,
  INGOT_SIZE_MAX,
};

typedef struct IngotType {
  int32_t type;
  int32_t rank;
  const IngotSize* shape;
} IngotType;

/// Asks a plugin for the types of its outputs. Ingot reports a misuse of these functions once the plugin has returned.
typedef struct IngotShapeCall IngotShapeCall;
struct IngotShapeCall {
  const IngotType* inputs;
  int32_t input_count;
  IngotSize (*constant)(IngotShapeCall* call, int64_t value);
  IngotSize (*combine)(IngotShapeCall* call, int32_t operation, IngotSize a, IngotSize b);
  /// Returns non-zero, and sets `value`, if the size is the same in every run.
  int32_t (*is_constant)(IngotShapeCall* call, IngotSize size, int64_t* value);
  /// Unless a <= b, the build fails with this message, or the run does if the sizes are dynamic.
  void (*require_at_most)(IngotShapeCall* call, IngotSize a, IngotSize b, const char* message);
  /// Once for each output, in order.
  void (*add_output)(IngotShapeCall* call, const IngotType* type);
};

/// One run of a plugin. No output overlaps an input, and inputs are read-only.
typedef struct IngotCall {
  const IngotTensor* inputs;
  const IngotTensor* outputs;
  int32_t input_count;
  int32_t output_count;
  void* workspace;  ///< Aligned to 64 bytes. Its content is arbitrary at the start of each run.
  size_t workspace_bytes;
  void* stream;    ///< The cudaStream_t that all work must go to.
  int32_t device;  ///< The ordinal of the GPU, which is current; -1 for the CPU function.
} IngotCall;

enum {
  /// `run_cuda` only queues work on the stream, and the same work whenever shapes and addresses are the same.
  /// Ingot may then capture it in a CUDA graph and replay that, instead of calling it.
  INGOT_PLUGIN_CAPTURABLE = 1,
};

typedef struct IngotPlugin {
  uint32_t abi_version;  ///< INGOT_PLUGIN_ABI_VERSION.
  uint32_t flags;
  const char* domain;
  const char* name;
  int32_t version;
  int32_t default_count;
  const IngotAttribute* defaults;  ///< For the attributes that a node leaves out.

  void* self;
  /// Optional. Called once, on any thread, after the last instance is destroyed; never for a library's plugin.
  void (*release)(void* self);

  /// Optional; without it each instance is `self`. Several threads may call it at once.
  int32_t (*create)(void* self, const IngotAttribute* attributes, int32_t count, void** instance, IngotMessage* error);
  /// Optional.
  void (*destroy)(void* instance);

  // One thread at a time uses an instance.
  int32_t (*infer_outputs)(void* instance, IngotShapeCall* call, IngotMessage* error);
  /// Optional. The call has shapes but no data.
  int32_t (*workspace_bytes)(void* instance, const IngotCall* call, size_t* bytes, IngotMessage* error);
  /// At least one of the two.
  int32_t (*run_cpu)(void* instance, const IngotCall* call, IngotMessage* error);
  int32_t (*run_cuda)(void* instance, const IngotCall* call, IngotMessage* error);
} IngotPlugin;

/// What a plugin library defines: its plugins from index 0 on, which last for ever, and then null.
/// Null with a message is a failure.
__attribute__((visibility("default"))) const IngotPlugin* ingot_plugin(int32_t index, IngotMessage* error);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming)
