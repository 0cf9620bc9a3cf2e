#pragma once

// Ingot for C99, and for the languages that call C. It follows the C++ interface, whose rules for threads and
// lifetimes hold here too.
//
// A function that can fail returns an error, or NULL if it succeeded. A handle that it should have made is then NULL.
// Each handle is freed by its own function, which accepts NULL, in any order.

// NOLINTBEGIN(modernize-*): this is C.
#include <ingot/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct IngotError IngotError;
typedef struct IngotOptions IngotOptions;
typedef struct IngotEngine IngotEngine;
typedef struct IngotContext IngotContext;

/// Those of `ingot::Error::Code`, from 1.
enum {
  INGOT_ERROR_INVALID_ARGUMENT = 1,
  INGOT_ERROR_INVALID_MODEL,
  INGOT_ERROR_UNSUPPORTED,
  INGOT_ERROR_INVALID_ENGINE,
  INGOT_ERROR_IO,
  INGOT_ERROR_OUT_OF_MEMORY,
  INGOT_ERROR_DEVICE_UNAVAILABLE,
  INGOT_ERROR_DEVICE_FAILURE,
  INGOT_ERROR_BUSY,
  INGOT_ERROR_CANCELLED,
  INGOT_ERROR_SHUTTING_DOWN,
  INGOT_ERROR_INTERNAL,
  INGOT_ERROR_PLUGIN,
};

/// Element types are numbered as in ONNX. Its 8-bit floats and packed types are accepted too.
enum {
  INGOT_FLOAT32 = 1,
  INGOT_UINT8 = 2,
  INGOT_INT8 = 3,
  INGOT_UINT16 = 4,
  INGOT_INT16 = 5,
  INGOT_INT32 = 6,
  INGOT_INT64 = 7,
  INGOT_BOOL = 9,
  INGOT_FLOAT16 = 10,
  INGOT_FLOAT64 = 11,
  INGOT_UINT32 = 12,
  INGOT_UINT64 = 13,
  INGOT_BFLOAT16 = 16,
};

/// A device is the host, or `INGOT_CUDA` plus a GPU's ordinal.
enum { INGOT_CPU = 0, INGOT_CUDA = 1 };

enum { INGOT_LOG_VERBOSE, INGOT_LOG_INFO, INGOT_LOG_WARNING };

/// A dense, row-major tensor in memory that the caller owns.
typedef struct IngotView {
  void* data;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  int32_t device;
} IngotView;

/// An input or an output. What it points to lasts as long as the engine's handle.
typedef struct IngotTensorInfo {
  const char* name;
  int32_t type;
  int32_t rank;
  const int64_t* shape;  ///< -1 where a size is not fixed.
  /// The range of an input's shapes, and the one that was tuned for. NULL where there are no bounds.
  const int64_t* min;
  const int64_t* opt;
  const int64_t* max;
} IngotTensorInfo;

typedef void (*IngotLogger)(void* user, int32_t severity, const char* message);
/// Returns 0 to cancel.
typedef int32_t (*IngotProgress)(void* user, const char* phase, int64_t done, int64_t total);

INGOT_API const char* ingot_version(void);

/// 0 for NULL.
INGOT_API int32_t ingot_error_code(const IngotError* error);
/// The place, the cause and the remedy. It lasts as long as the error.
INGOT_API const char* ingot_error_message(const IngotError* error);
INGOT_API void ingot_error_free(IngotError* error);

INGOT_API IngotError* ingot_options_create(IngotOptions** options);
/// Takes a flag of `ingot build` without its dashes, and its value: ("precision", "fp16"). An option that is a list
/// gains an item with each call. A load takes only "device", "plugin" and "allow_rebuild".
INGOT_API IngotError* ingot_options_set(IngotOptions* options, const char* name, const char* value);
/// An engine may keep its logger, so `user` must outlive the engine and its contexts.
INGOT_API IngotError* ingot_options_set_logger(IngotOptions* options, IngotLogger logger, void* user);
INGOT_API IngotError* ingot_options_set_progress(IngotOptions* options, IngotProgress progress, void* user);
INGOT_API void ingot_options_free(IngotOptions* options);

/// These compile an ONNX model. `options` may be NULL, here and in a load.
INGOT_API IngotError* ingot_build(const char* path, const IngotOptions* options, IngotEngine** engine);
INGOT_API IngotError* ingot_build_from_bytes(const void* data, size_t size, const IngotOptions* options,
                                             IngotEngine** engine);
INGOT_API IngotError* ingot_load(const char* path, const IngotOptions* options, IngotEngine** engine);
INGOT_API IngotError* ingot_load_from_bytes(const void* data, size_t size, const IngotOptions* options,
                                            IngotEngine** engine);
INGOT_API IngotError* ingot_engine_save(const IngotEngine* engine, const char* path);
INGOT_API IngotError* ingot_engine_device(const IngotEngine* engine, int32_t* device);
/// These give an array, in the model's order.
INGOT_API IngotError* ingot_engine_inputs(const IngotEngine* engine, const IngotTensorInfo** inputs, size_t* count);
INGOT_API IngotError* ingot_engine_outputs(const IngotEngine* engine, const IngotTensorInfo** outputs, size_t* count);
INGOT_API void ingot_engine_free(IngotEngine* engine);

/// `threads` is how many one run uses on a CPU; 0 means all cores.
INGOT_API IngotError* ingot_context_create(const IngotEngine* engine, int32_t threads, IngotContext** context);
/// The shape is copied, and the data must last until the runs have finished. An output without data is unbound.
INGOT_API IngotError* ingot_context_bind(IngotContext* context, const char* name, const IngotView* view);
/// The shape that the bound inputs give an output, with -1 where data decides. It lasts until this is called again for
/// that output.
INGOT_API IngotError* ingot_context_output_shape(IngotContext* context, const char* name, const int64_t** shape,
                                                 int32_t* rank);
/// Runs and waits, on the context's own stream or on the caller's `cudaStream_t`.
INGOT_API IngotError* ingot_context_run(IngotContext* context);
INGOT_API IngotError* ingot_context_run_on(IngotContext* context, void* stream);
/// Starts a run. `ingot_context_wait` gives the error that it may meet.
INGOT_API IngotError* ingot_context_enqueue(IngotContext* context);
INGOT_API IngotError* ingot_context_enqueue_on(IngotContext* context, void* stream);
INGOT_API IngotError* ingot_context_wait(IngotContext* context);
/// An output of the last run, with its true shape. The view lasts until the next run.
INGOT_API IngotError* ingot_context_output(IngotContext* context, const char* name, IngotView* view);
INGOT_API void ingot_context_free(IngotContext* context);

/// Copies between views of one type and size, on any devices. It is ordered on that `cudaStream_t`, and blocks.
INGOT_API IngotError* ingot_copy(const IngotView* from, const IngotView* to, void* stream);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
