// When a static's initialiser throws, as it does for an absent library, GCC 12's ThreadSanitizer wakes none of the
// threads that wait for it. This does.

#ifdef __SANITIZE_THREAD__

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

__attribute__((visibility("default"))) void abort_guard(int* guard) asm("__cxa_guard_abort");

void abort_guard(int* guard) {
  __atomic_store_n(guard, 0, __ATOMIC_RELEASE);
  syscall(SYS_futex, guard, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

#endif
