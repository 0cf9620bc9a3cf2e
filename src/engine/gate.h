#pragma once

#include <memory>
#include <utility>

// Every public call that may reach a device passes this gate, which closes when the process exits or forks.

namespace ingot {

/// Counts a call as in flight while it lives.
class GatePass {
 public:
  GatePass() noexcept;
  GatePass(const GatePass&) = delete;
  GatePass& operator=(const GatePass&) = delete;
  ~GatePass();

  /// False where the gate is closed.
  explicit operator bool() const { return admitted_; }

 private:
  bool admitted_;
};

bool is_exiting();
/// Call this after a library may have registered exit handlers, so that the gate's own runs before them.
void guard_exit();

/// Throws the exception being handled as an `Error`. While the process exits, other threads first wait for its end.
[[noreturn]] void rethrow_as_error();
[[noreturn]] void refuse_call();

/// Runs the body of a public function that touches no device.
template <typename Work>
decltype(auto) translated(Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    rethrow_as_error();
  }
}

/// Runs the body of any other public function.
template <typename Work>
decltype(auto) gated(Work&& work) {
  return translated([&]() -> decltype(auto) {
    const GatePass pass;
    if (!pass) refuse_call();
    return std::forward<Work>(work)();
  });
}

/// The state behind a public handle. Past the gate its release does nothing, since its libraries may be gone.
template <typename T, typename... Args>
std::shared_ptr<T> make_gated(Args&&... arguments) {
  return {new T(std::forward<Args>(arguments)...), [](T* state) {
            const GatePass pass;
            if (pass) delete state;
          }};
}

}  // namespace ingot
