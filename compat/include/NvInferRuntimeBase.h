#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "NvInferLegacyDims.h"

// Programs rely on TensorRT's headers to include this one.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

#define TENSORRTAPI __attribute__((visibility("default")))
#define TRT_DEPRECATED
#define TRT_DEPRECATED_API TENSORRTAPI
#define TRT_DEPRECATED_ENUM
#define TRTNOEXCEPT

// What a program overrides is noexcept from release 8 on.
#if INGOT_UNTIL(7)
#define INGOT_NOEXCEPT
#else
#define INGOT_NOEXCEPT noexcept
#endif

// Ingot behind TensorRT's names. No call throws: a failure goes to the logger, and the result is false, null or -1.
// Objects may be deleted in any order, and so may those that the program lends, such as its logger.
//
// One library serves every release, so each class has the same fields and virtual functions in all of them, and a new
// one goes at its end. Only inline functions differ. These headers are C++11.

namespace nvinfer1 {

class IErrorRecorder;

namespace detail {

/// The base class of objects that the library creates.
class Owned {
 public:
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  virtual ~Owned() = default;
#if INGOT_UNTIL(8)
  void destroy() noexcept { delete this; }
#endif

 protected:
  Owned() = default;
};

/// An object whose errors go to a recorder too. The objects that it creates start with the same one.
class Recording : public Owned {
 public:
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

/// The base class of the program's callbacks, such as a logger. The library stops calling one once it is destroyed.
class Lent {
 public:
  constexpr Lent() noexcept = default;
  Lent(const Lent& /*other*/) noexcept {}
  Lent& operator=(const Lent& /*other*/) noexcept { return *this; }  // NOLINT(bugprone-unhandled-self-assignment)
  virtual ~Lent() = default;

 private:
  friend struct Loans;
  std::shared_ptr<void> life_;
};

/// The library's way to members that programs shall not call.
struct Access;

template <typename Enum>
constexpr uint32_t bit(Enum value) noexcept {
  return 1U << static_cast<uint32_t>(value);
}

}  // namespace detail

using char_t = char;
using AsciiChar = char;

/// One more than the largest value of an enumeration.
template <typename Enum>
constexpr int32_t EnumMax() noexcept;

#define INGOT_ENUM_MAX(Enum, last)               \
  template <>                                    \
  constexpr int32_t EnumMax<Enum>() noexcept {   \
    return static_cast<int32_t>(Enum::last) + 1; \
  }

enum class DataType : int32_t {
  kFLOAT,
  kHALF,
  kINT8,
  kINT32,
  kBOOL,
#if INGOT_SINCE(8)
  kUINT8,
  kFP8,
#endif
#if INGOT_SINCE(10)
  kBF16,
  kINT64,
  kINT4,
  kFP4,
  kE8M0,
#endif
};

enum class TensorFormat : int32_t {
  kLINEAR,
  kCHW2,
  kHWC8,
  kCHW4,
  kCHW16,
  kCHW32,
  kDHWC8,
  kCDHW32,
  kHWC,
  kDLA_LINEAR,
  kDLA_HWC4,
  kHWC16,
  kDHWC,
#if INGOT_UNTIL(7)
  kNCHW = 0,
  kNC2HW2 = 1,
  kNHWC8 = 2,
#endif
};
/// A bit for each format.
using TensorFormats = uint32_t;
using PluginFormat = TensorFormat;

enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation : int32_t { kDEVICE, kHOST };
enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class DeviceType : int32_t { kGPU, kDLA };
enum class WeightsRole : int32_t { kKERNEL, kBIAS, kSHIFT, kSCALE, kCONSTANT, kANY };
enum class ErrorCode : int32_t {
  kSUCCESS,
  kUNSPECIFIED_ERROR,
  kINTERNAL_ERROR,
  kINVALID_ARGUMENT,
  kINVALID_CONFIG,
  kFAILED_ALLOCATION,
  kFAILED_INITIALIZATION,
  kFAILED_EXECUTION,
  kFAILED_COMPUTATION,
  kINVALID_STATE,
  kUNSUPPORTED_STATE,
};

INGOT_ENUM_MAX(TensorFormat, kDHWC)
INGOT_ENUM_MAX(TensorIOMode, kOUTPUT)
INGOT_ENUM_MAX(TensorLocation, kHOST)
INGOT_ENUM_MAX(OptProfileSelector, kMAX)
INGOT_ENUM_MAX(DeviceType, kDLA)
INGOT_ENUM_MAX(WeightsRole, kANY)
INGOT_ENUM_MAX(ErrorCode, kUNSUPPORTED_STATE)

/// The values are on the host, and are read when the engine is built.
class Weights {
 public:
  DataType type;
  const void* values;
  int64_t count;
};

/// Called from the threads that call the library, several at once if they do.
class ILogger : public detail::Lent {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };

  virtual void log(Severity severity, const AsciiChar* message) INGOT_NOEXCEPT = 0;
};

INGOT_ENUM_MAX(ILogger::Severity, kVERBOSE)

struct InterfaceInfo {
  const AsciiChar* kind;
  int32_t major;
  int32_t minor;
};

/// Is given each error that the logger is given.
class IErrorRecorder : public detail::Lent {
 public:
  using ErrorDesc = const char*;
  using RefCount = int32_t;
  static constexpr std::size_t kMAX_DESC_LENGTH = 127;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual ErrorCode getErrorCode(int32_t index) const noexcept = 0;
  virtual ErrorDesc getErrorDesc(int32_t index) const noexcept = 0;
  virtual bool hasOverflowed() const noexcept = 0;
  virtual void clear() noexcept = 0;
  virtual bool reportError(ErrorCode code, ErrorDesc description) noexcept = 0;
  virtual RefCount incRefCount() noexcept = 0;
  virtual RefCount decRefCount() noexcept = 0;
};

class IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  virtual DataType type() const noexcept = 0;
};

/// Plugins name it in their signatures, and are given null.
class IGpuAllocator;

}  // namespace nvinfer1

extern "C" {
/// Every program and library that includes these headers exports it, which tells them from TensorRT's binaries.
TENSORRTAPI __attribute__((used)) inline void ingot_nvinfer_headers() noexcept {}
}

static inline int32_t getInferLibVersion() noexcept {
  return NV_TENSORRT_VERSION;
}
