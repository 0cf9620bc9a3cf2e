#include "cuda_shim/fibre.h"

#include <sys/mman.h>

#include <cstdint>

#include "base/error.h"

namespace ingot::test {
namespace {

constexpr size_t stack_bytes = 256 << 10;

// GCC does not allow the jump in the function that sets its target.
[[noreturn, gnu::noinline]] void jump(void** target) {
  __builtin_longjmp(target, 1);
}

}  // namespace

Fibre::Fibre()
    : stack_(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  ensure(stack_ != MAP_FAILED, "there is room for a fibre's stack");
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_, .ss_size = stack_bytes};
  context.uc_link = nullptr;
  const auto address = reinterpret_cast<uintptr_t>(this);
  makecontext(&context, reinterpret_cast<void (*)()>(enter), 2, static_cast<unsigned>(address >> 32),
              static_cast<unsigned>(address));
  if (__builtin_setjmp(caller_) == 0) setcontext(&context);
}

Fibre::~Fibre() {
  munmap(stack_, stack_bytes);
}

void Fibre::enter(unsigned high, unsigned low) {
  reinterpret_cast<Fibre*>(uintptr_t{high} << 32 | low)->serve();
}

void Fibre::serve() {
  if (__builtin_setjmp(beginning_) != 0) work_();
  jump(caller_);
}

void Fibre::start(void (*work)()) {
  work_ = work;
  is_fresh_ = true;
}

void Fibre::resume() {
  void** target = is_fresh_ ? beginning_ : paused_;
  is_fresh_ = false;
  if (__builtin_setjmp(caller_) == 0) jump(target);
}

void Fibre::pause() {
  if (__builtin_setjmp(paused_) == 0) jump(caller_);
}

}  // namespace ingot::test
