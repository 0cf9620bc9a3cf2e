#pragma once

#include <functional>

#include "backends/cuda/generate/writer.h"
#include "base/shape.h"

namespace ingot::cuda {

/// Calls a function template in kernels/ with a problem: a struct whose members are given here by name.
/// A size that is known becomes a constant of the struct and any other a parameter, so a template reads both alike.
class TemplateCall {
 public:
  TemplateCall& type(const std::string& name, DataType type);
  TemplateCall& number(const std::string& name, int64_t value);
  TemplateCall& flag(const std::string& name, bool value);
  /// Read as `name()`.
  TemplateCall& real(const std::string& name, float value);
  /// `value` is C++.
  TemplateCall& constant(const std::string& name, const std::string& value);
  /// An `int`.
  TemplateCall& size(const std::string& name, const Expr& value);
  /// An `i64`, so that the offsets made from it cannot overflow.
  TemplateCall& stride(const std::string& name, const Expr& value);
  TemplateCall& pointer(const std::string& name, DataType type, const Address& address);
  TemplateCall& tensor_map(const std::string& name, const TensorMap& map);
  /// An `InfinityWatch`, which ends with the thread.
  TemplateCall& infinity_watch(const std::string& name);
  /// An `int` that counts the launch's repeats.
  TemplateCall& repetition(const std::string& name);
  /// An `int` named `backwards`; see `Backwards`.
  TemplateCall& direction();
  /// Another problem, as a member. `adapt` may change each of its arguments.
  TemplateCall& nest(const std::string& name, const TemplateCall& inner, const std::function<void(Argument&)>& adapt);
  /// A member function. Several may read the same members.
  TemplateCall& function(const KernelWriter::DeviceFunction& function);

  /// Appends a kernel that calls `launch.entry`, from `header`. `min_blocks` should fit on a multiprocessor at once.
  /// `suffix` tells apart the kernels of a recipe that call one template.
  void finish(const std::string& header, KernelCall launch, Recipe& recipe, int min_blocks = 1,
              const std::string& suffix = {}) const;

 private:
  TemplateCall& integer(const std::string& name, const Integer& integer);
  /// `declaration` may declare several parameters, as for a `FaultSlot`.
  TemplateCall& member(const std::string& declaration, const Argument& argument);

  std::string members_;
  std::vector<std::string> parameters_;
  std::vector<std::string> initializers_;
  std::vector<Argument> arguments_;
  bool has_function_ = false;
};

inline Address input_address(int operand) {
  return {Address::Of::input, operand};
}

inline Address output_address() {
  return {Address::Of::output, 0};
}

/// The stride along an axis, or 0 where it means nothing.
Expr stride_of(const View& view, int axis);
/// Whether every value of `e` is a multiple of `factor`.
bool is_multiple(const Expr& e, int64_t factor);
/// Whether a view's elements can be read `count` at a time along `axis`, with aligned accesses.
bool is_vectorizable(const View& view, int axis, int64_t count);

}  // namespace ingot::cuda
