#pragma once

#include <atomic>

#include "base/error.h"

namespace ingot {

/// Keeps other threads out of a context or a generator while it lives.
class Exclusive {
 public:
  Exclusive(std::atomic_flag& is_entered, const char* what) : is_entered_(is_entered) {
    if (!is_entered.test_and_set(std::memory_order_acquire)) return;
    const char* other_way = std::string_view(what) == "context" ? ", or use Engine::run" : "";
    fail(Code::busy, Remedy{fmt::format("give each thread a {} of its own{}", what, other_way)},
         "another thread is inside this {}", what);
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { is_entered_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& is_entered_;
};

}  // namespace ingot
