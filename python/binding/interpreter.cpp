#include "interpreter.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace ingot::python {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> is_exiting = false;
std::atomic<int> threads_in_callbacks = 0;
thread_local bool is_exiting_thread = false;

// From ingot._errors, and never released.
PyObject* remember_exception = nullptr;
PyObject* exception_for = nullptr;

/// Calls Python. If an exiting interpreter tries to end this thread, it blocks forever instead, as in Python 3.14.
template <typename Call>
auto call_or_block(const Call& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

PyObject* call_python(PyObject* function, const nb::tuple& arguments) {
  return call_or_block([&] { return PyObject_CallObject(function, arguments.ptr()); });
}

void stop_callbacks() {
  is_exiting_thread = true;
  is_exiting = true;
  const GilRelease scope;
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (threads_in_callbacks > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

void release_reference(PyObject* object) {
  try {
    const GilAcquire scope;
    call_or_block([&] { Py_DecRef(object); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the object goes with the process.
  }
}

void raise_in_python(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // SystemExit ends a daemon thread silently.
    if (is_exiting && !is_exiting_thread) return PyErr_SetNone(PyExc_SystemExit);
    const nb::object exception =
        nb::steal(call_python(exception_for, nb::make_tuple(static_cast<int>(error.code()), readable(error.cause()),
                                                            readable(error.place()), readable(error.remedy()))));
    if (exception.is_valid()) PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

GilRelease::~GilRelease() {
  call_or_block([&] { PyEval_RestoreThread(state_); });
}

GilAcquire::GilAcquire() {
  ++threads_in_callbacks;
  if (is_exiting && !(is_exiting_thread && Py_IsInitialized())) {
    --threads_in_callbacks;
    throw Error(Error::Code::shutting_down, "Python is exiting");
  }
  state_ = call_or_block(PyGILState_Ensure);
}

GilAcquire::~GilAcquire() {
  call_or_block([&] { PyGILState_Release(state_); });
  --threads_in_callbacks;
}

Function::Function(nb::handle function) : function_(function.inc_ref().ptr(), release_reference) {}

nb::object Function::call(const nb::tuple& arguments) const {
  if (PyObject* result = call_python(function_.get(), arguments)) return nb::steal(result);
  const nb::python_error raised;
  const nb::object text = nb::steal(call_python(remember_exception, nb::make_tuple(raised.value())));
  if (text.is_valid()) throw Error(Error::Code::cancelled, nb::borrow<nb::str>(text).c_str());
  PyErr_Clear();
  throw Error(Error::Code::cancelled, "Python code raised an exception");
}

nb::str readable(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void install_interpreter_hooks() {
  const nb::module_ errors = nb::module_::import_("ingot._errors");
  remember_exception = nb::object(errors.attr("remember")).release().ptr();
  exception_for = nb::object(errors.attr("exception_for")).release().ptr();
  nb::register_exception_translator(raise_in_python);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_callbacks));
  nb::set_leak_warnings(false);  // Daemon threads keep their engines to the end.
}

}  // namespace ingot::python
