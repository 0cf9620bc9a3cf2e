#pragma once

#include <mutex>

#include "integrations/common/settings.h"
#include "integrations/triton/config.h"

namespace ingot::triton {

/// One version of a model in the repository: an engine for each device that its instances use.
class Model {
 public:
  explicit Model(ModelHandle* handle);

  /// No device means that of the first engine.
  Engine engine_on(std::optional<Device> device);
  ContextOptions context_options() const;

  int64_t max_batch() const { return max_batch_; }
  /// Whether requests may share a run.
  bool may_join() const { return may_join_; }

 private:
  Engine open(const std::string& path);

  Config config_;
  integration::Settings settings_;
  int64_t max_batch_ = 0;
  bool may_join_ = false;

  std::mutex mutex_;
  std::vector<Engine> engines_;
};

}  // namespace ingot::triton
