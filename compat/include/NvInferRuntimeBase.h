#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "NvInferVersion.h"

// Programs rely on TensorRT's headers to include this one.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

#define TENSORRTAPI __attribute__((visibility("default")))

// Ingot behind TensorRT's names. No call throws: a failure goes to the logger, and the result is false, null or -1.
// Objects may be deleted or destroyed in any order, and so may those that the program lends, such as its logger.
// Programs call the library through tables of virtual functions, so a new one goes at the end of its class.

namespace nvinfer1 {

namespace detail {

/// The base class of objects that the library creates.
class Owned {
 public:
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  virtual ~Owned() = default;
  void destroy() noexcept { delete this; }

 protected:
  Owned() = default;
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

}  // namespace detail

using AsciiChar = char;

enum class DataType : int32_t { kFLOAT, kHALF, kINT8, kINT32, kBOOL, kUINT8, kFP8, kBF16, kINT64, kINT4 };
enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
/// Inputs and outputs are always row-major.
enum class TensorFormat : int32_t { kLINEAR };
enum class TensorLocation : int32_t { kDEVICE, kHOST };
enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };

/// A size is -1 where it is not known, and `nbDims` is -1 after an error.
class Dims64 {
 public:
  static constexpr int32_t MAX_DIMS = 8;

  int32_t nbDims;
  int64_t d[MAX_DIMS];
};

using Dims = Dims64;

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(int64_t d0, int64_t d1) : Dims{2, {d0, d1}} {}
};

class DimsHW : public Dims2 {
 public:
  using Dims2::Dims2;

  int64_t& h() { return d[0]; }
  int64_t h() const { return d[0]; }
  int64_t& w() { return d[1]; }
  int64_t w() const { return d[1]; }
};

class Dims3 : public Dims {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(int64_t d0, int64_t d1, int64_t d2) : Dims{3, {d0, d1, d2}} {}
};

class Dims4 : public Dims {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(int64_t d0, int64_t d1, int64_t d2, int64_t d3) : Dims{4, {d0, d1, d2, d3}} {}
};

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

  virtual void log(Severity severity, const AsciiChar* message) noexcept = 0;
};

class IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  virtual DataType type() const noexcept = 0;
};

/// Holds libraries of Ingot's plugins, for all later builds and loads in the process.
class IPluginRegistry {
 public:
  using PluginLibraryHandle = void*;

  /// Null on failure, which goes to the logger that was given last.
  virtual PluginLibraryHandle loadLibrary(const AsciiChar* path) noexcept = 0;
  /// Engines keep the plugins that they use.
  virtual void deregisterLibrary(PluginLibraryHandle handle) noexcept = 0;

 protected:
  ~IPluginRegistry() = default;
};

}  // namespace nvinfer1

extern "C" {
TENSORRTAPI int32_t getInferLibVersion() noexcept;
TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;
}
