#pragma once

#include <gmock/gmock.h>

#include "tune/tactics.h"

namespace ingot::test {

constexpr std::string_view one_matmul =
    "x = input f32[batch, 48]; w = constant f32[48, 40] random(1); proj = matmul(x, w); output proj";

/// Builds plans with the faulty back end and a cache folder of its own.
class Tuning : public testing::Test {
 protected:
  explicit Tuning(Device device = Device::cpu());
  ~Tuning() override;

  /// Every size is typically 24.
  Plan lowered(std::string_view graph) const;
  Plan tuned(Plan plan, const std::string& faults);
  /// The tactic of the first step.
  std::string winner(const std::string& faults, std::string_view graph = one_matmul);

  Device device_;
  std::string folder_;
  BuildOptions options_;
  WorkerSetup worker_;
  /// Of the last build.
  std::vector<std::string> warnings_;
  std::string log_;
};

std::string bytes_of(const Plan& plan);

}  // namespace ingot::test
