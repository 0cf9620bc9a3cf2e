// The program's callbacks. Each is one Python function, which is given the name of the method and its arguments.

#include "compat/python/binding.h"

namespace ingot::python {
namespace {

class Callback {
 public:
  explicit Callback(nb::handle function) : function_(function) {}

 protected:
  /// Gives `failure` if the function raises, or the interpreter is exiting.
  template <typename Result, typename... Args>
  Result ask(Result failure, const char* method, const Args&... arguments) const noexcept {
    try {
      const GilAcquire gil;
      const nb::object result = function_(method, arguments...);
      return result.is_none() ? failure : nb::cast<Result>(result);
    } catch (const std::exception&) {
      return failure;
    }
  }

  /// A message may hold any bytes, since it names things from a model.
  bool tell(const char* method, int number, const char* message) const noexcept {
    try {
      const GilAcquire gil;
      return ask(false, method, number, readable(message));
    } catch (const std::exception&) {
      return false;
    }
  }

 private:
  Function function_;
};

class PythonLogger final : public nv::ILogger, Callback {
 public:
  using Callback::Callback;

  void log(Severity severity, const char* message) override { tell("log", static_cast<int>(severity), message); }
};

class PythonRecorder final : public nv::IErrorRecorder, Callback {
 public:
  using Callback::Callback;

  bool reportError(nv::ErrorCode code, ErrorDesc message) noexcept override {
    return tell("report_error", static_cast<int>(code), message);
  }

  // The library only reports.
  int32_t getNbErrors() const noexcept override { return 0; }
  nv::ErrorCode getErrorCode(int32_t /*index*/) const noexcept override { return nv::ErrorCode::kSUCCESS; }
  ErrorDesc getErrorDesc(int32_t /*index*/) const noexcept override { return ""; }
  bool hasOverflowed() const noexcept override { return false; }
  void clear() noexcept override {}
  RefCount incRefCount() noexcept override { return 1; }
  RefCount decRefCount() noexcept override { return 1; }
};

class PythonCalibrator final : public nv::IInt8LegacyCalibrator, Callback {
 public:
  using Callback::Callback;

  nv::CalibrationAlgoType getAlgorithm() override {
    return static_cast<nv::CalibrationAlgoType>(ask(0, "get_algorithm"));
  }
  int32_t getBatchSize() const override { return ask(1, "get_batch_size"); }
  double getQuantile() const override { return ask(1.0, "get_quantile"); }

  bool getBatch(void* bindings[], const char* names[], int32_t count) override {
    const auto addresses = ask(std::vector<uintptr_t>(), "get_batch", std::vector<std::string>(names, names + count));
    if (std::ssize(addresses) != count) return false;
    std::ranges::transform(addresses, bindings, at_address<void>);
    return true;
  }
  const void* readCalibrationCache(size_t& length) override {
    cache_ = ask(std::string(), "read_calibration_cache");
    return length = cache_.size(), cache_.data();
  }
  void writeCalibrationCache(const void* cache, size_t length) override {
    ask(false, "write_calibration_cache", std::string(static_cast<const char*>(cache), length));
  }

  // The library uses none of these.
  double getRegressionCutoff() const override { return 1; }
  const void* readHistogramCache(size_t& /*length*/) override { return nullptr; }
  void writeHistogramCache(const void* /*cache*/, size_t /*length*/) override {}

 private:
  std::string cache_;
};

class PythonMonitor final : public nv::IProgressMonitor, Callback {
 public:
  using Callback::Callback;

  void phaseStart(const char* phase, const char* /*parent*/, int32_t steps) noexcept override {
    ask(false, "phase_start", phase, steps);
  }
  bool stepComplete(const char* phase, int32_t step) noexcept override {
    return ask(false, "step_complete", phase, step);
  }
  void phaseFinish(const char* phase) noexcept override { ask(false, "phase_finish", phase); }
};

class PythonAllocator final : public nv::IOutputAllocator, Callback {
 public:
  using Callback::Callback;

  void* reallocateOutputAsync(const char* name, void* current, uint64_t size, uint64_t alignment,
                              cudaStream_t stream) noexcept override {
    // An allocator of Python's may give null for 0 bytes, and then keep nothing for the program to read.
    return at_address(ask(uintptr_t{0}, "reallocate_output_async", name, reinterpret_cast<uintptr_t>(current),
                          std::max<uint64_t>(size, 1), alignment, reinterpret_cast<uintptr_t>(stream)));
  }
  void notifyShape(const char* name, const nv::Dims& dims) noexcept override { ask(false, "notify_shape", name, dims); }
};

class PythonProfiler final : public nv::IProfiler, Callback {
 public:
  using Callback::Callback;

  void reportLayerTime(const char* layer, float ms) override { ask(false, "report_layer_time", layer, ms); }
};

/// nanobind frees an object by its interface's address, so that must be the first base.
template <typename Interface, typename Class>
void bind_callback(nb::module_& module, const char* name) {
  const nb::class_<Interface> opaque(module, name);
  module.def((std::string("new") + name).c_str(),
             [](nb::handle function) -> Interface* { return new Class(function); });
}

}  // namespace

void bind_tensorrt_callbacks(nb::module_& module) {
  bind_callback<nv::ILogger, PythonLogger>(module, "Logger");
  bind_callback<nv::IErrorRecorder, PythonRecorder>(module, "ErrorRecorder");
  bind_callback<nv::IInt8Calibrator, PythonCalibrator>(module, "Calibrator");
  bind_callback<nv::IProgressMonitor, PythonMonitor>(module, "ProgressMonitor");
  bind_callback<nv::IOutputAllocator, PythonAllocator>(module, "OutputAllocator");
  bind_callback<nv::IProfiler, PythonProfiler>(module, "Profiler");
}

void bind_tensorrt(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("tensorrt");
  nb::class_<nv::detail::Recording>(module, "Recording")
      .INGOT_METHOD(nv::detail::Recording, setErrorRecorder, nb::arg().none());
  nb::class_<nv::IHostMemory>(module, "HostMemory").def("bytes", [](const nv::IHostMemory& own) {
    return nb::bytes(own.data(), own.size());
  });
  bind_tensorrt_callbacks(module);
  bind_tensorrt_network(module);
  bind_tensorrt_building(module);
  bind_tensorrt_running(module);
}

}  // namespace ingot::python
