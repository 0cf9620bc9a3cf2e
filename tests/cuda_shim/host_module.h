#pragma once

#include <string>
#include <vector>

#include "cuda_shim/device.h"

namespace ingot::test {

/// CUDA text, and the `extern "C"` kernels that are wanted from it.
struct HostSource {
  std::string text;
  std::vector<std::string> entries;
};

/// CUDA sources compiled for the host and loaded; with sanitizers, if the program has AddressSanitizer.
class HostModule {
 public:
  /// Throws with the compiler's messages.
  explicit HostModule(const std::vector<HostSource>& sources);

  /// By its indices in the constructor's lists.
  const shim::Entry& entry(size_t source, size_t entry) const { return entries_[first_entries_.at(source) + entry]; }

 private:
  const shim::Entry* entries_ = nullptr;
  std::vector<size_t> first_entries_;
};

}  // namespace ingot::test
