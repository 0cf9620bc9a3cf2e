#pragma once

#include <ucontext.h>

namespace ingot::test {

/// A stack on which a function can pause. Switching makes no system call, as `swapcontext` would.
class Fibre {
 public:
  Fibre();
  Fibre(const Fibre&) = delete;
  Fibre& operator=(const Fibre&) = delete;
  ~Fibre();

  /// Makes the next `resume` call `work`, and abandons any earlier work without unwinding it.
  void start(void (*work)());
  /// Runs until the work pauses or ends.
  void resume();
  /// From within the work.
  void pause();

 private:
  using JumpBuffer = void* [5];  // What __builtin_setjmp fills.

  static void enter(unsigned high, unsigned low);
  [[noreturn]] void serve();

  void* stack_;
  void (*work_)() = nullptr;
  bool is_fresh_ = true;
  JumpBuffer beginning_ = {};
  JumpBuffer paused_ = {};
  JumpBuffer caller_ = {};
};

}  // namespace ingot::test
