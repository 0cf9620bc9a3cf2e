#pragma once

#include <ingot/error.h>
#include <nanobind/nanobind.h>

#include <memory>

// Releasing and taking the GIL. While the interpreter shuts down, Python ends any other thread that asks for
// the GIL by unwinding its stack, which C++ frames do not survive.

namespace ingot::python {

namespace nb = nanobind;

/// Lets other Python threads run while it lives.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* state_;
};

template <typename Work>
auto without_gil(const Work& work) {
  const GilRelease scope;
  return work();
}

/// Holds the GIL, on any thread. Throws `shutting_down` once the interpreter has begun to exit.
class GilAcquire {
 public:
  GilAcquire();
  GilAcquire(const GilAcquire&) = delete;
  GilAcquire& operator=(const GilAcquire&) = delete;
  ~GilAcquire();

 private:
  PyGILState_STATE state_ = {};
};

/// A Python function that may be copied and dropped without the GIL.
class Function {
 public:
  explicit Function(nb::handle function);

  /// Needs the GIL. What the function raises is thrown as `cancelled`.
  template <typename... Args>
  nb::object operator()(const Args&... arguments) const {
    return call(nb::make_tuple(arguments...));
  }

 private:
  nb::object call(const nb::tuple& arguments) const;

  std::shared_ptr<PyObject> function_;
};

/// Decodes text that may hold any bytes, as a model's names do.
nb::str readable(std::string_view text);

/// Arranges that an `Error` is raised as ingot.Error, and that callbacks stop before the interpreter does.
void install_interpreter_hooks();

}  // namespace ingot::python
