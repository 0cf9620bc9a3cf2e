#pragma once

#include <ingot/ingot.h>

#include <nlohmann/json_fwd.hpp>

#include "integrations/triton/triton_api.h"

namespace ingot::triton {

/// A model's configuration: its config.pbtxt, with Triton's defaults.
class Config {
 public:
  /// Refuses what the back end does not implement.
  explicit Config(ModelHandle* model);
  ~Config();

  std::string file_name() const;
  std::map<std::string, std::string> parameters() const;
  /// 0: requests have no batch axis.
  int64_t max_batch() const;
  /// That of the first instance, unless the configuration leaves it to the model.
  std::optional<Device> first_device() const;
  /// The most instances that one device has.
  int instances_per_device() const;
  /// The batch sizes to build for, where the configuration fixes every other size of every input.
  std::map<std::string, ShapeRange> shape_ranges(const std::vector<TensorInfo>& inputs) const;

  /// Adds what is missing, if Triton asks for that. `may_batch` says whether the engine's rows are independent.
  void complete_from(const Engine& engine, bool may_batch);
  /// Throws unless the inputs and outputs are the engine's.
  void check_against(const Engine& engine) const;

 private:
  int64_t default_max_batch() const;

  ModelHandle* model_;
  std::unique_ptr<nlohmann::json> json_;
};

}  // namespace ingot::triton
