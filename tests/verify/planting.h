#pragma once

#include <gmock/gmock.h>

#include "verify/verify.h"

// Builds engines with a fault at a chosen place. Nothing here is part of the product.

namespace ingot::test {

class Planting : public testing::Test {
 protected:
  /// After that pass, multiplies the results of the ONNX node by 1.5, in each graph for which `condition` holds.
  void plant_in_pass(const std::string& pass, const std::string& node,
                     const std::function<bool(const Graph&)>& condition = {});
  /// The steps of that node get a tactic of the faulty back end.
  void plant_in_tactic(const std::string& fault, const std::string& node);

  verification::BuildUnderTest subject_for(const onnx::Model& model) const;
  /// Inputs that are not given are random.
  verification::Report verified(const onnx::Model& model, verification::NamedTensors inputs = {},
                                std::vector<Tensor> expected = {}) const;

  passes::Options passes_;
  std::function<Program(const Graph&, Device::Kind)> lower_ = lower;
  verification::Options options_ = {.reduces = true};

 private:
  std::string fault_;
  std::string faulty_node_;
};

}  // namespace ingot::test
