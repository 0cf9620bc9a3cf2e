#include "backends/cuda/tensor_core/template_call.h"

#include <algorithm>

#include "base/text.h"

namespace ingot::cuda {

TemplateCall& TemplateCall::type(const std::string& name, DataType type) {
  members_ += fmt::format("  using {} = {};\n", name, element_type(type));
  return *this;
}

TemplateCall& TemplateCall::constant(const std::string& name, const std::string& value) {
  members_ += fmt::format("  static constexpr auto {} = {};\n", name, value);
  return *this;
}

TemplateCall& TemplateCall::number(const std::string& name, int64_t value) {
  return constant(name, std::to_string(value));
}

TemplateCall& TemplateCall::flag(const std::string& name, bool value) {
  return constant(name, value ? "true" : "false");
}

TemplateCall& TemplateCall::real(const std::string& name, float value) {
  // A function, since an infinity has no literal.
  members_ += fmt::format("  static INGOT_DEVICE float {}() {{ return {}; }}\n", name,
                          literal_text(double{value}, DataType::float32));
  return *this;
}

TemplateCall& TemplateCall::member(const std::string& declaration, const Argument& argument) {
  parameters_.push_back(declaration);
  for (const std::string& part : split(declaration, ',')) {
    members_ += fmt::format("  {};\n", part);
    initializers_.push_back(part.substr(part.rfind(' ') + 1));
  }
  arguments_.push_back(argument);
  return *this;
}

TemplateCall& TemplateCall::repetition(const std::string& name) {
  return member("int " + name, Repetition{});
}

TemplateCall& TemplateCall::direction() {
  return member("int backwards", Backwards{});
}

TemplateCall& TemplateCall::nest(const std::string& name, const TemplateCall& inner,
                                 const std::function<void(Argument&)>& adapt) {
  // A parameter's name ends its declaration, and is all of its initializer but for punctuation.
  const auto renamed = [&](const std::string& list, const auto& start_of_name) {
    return join(split(list, ','), ",", [&](std::string item) { return item.insert(start_of_name(item), name + "_"); });
  };
  for (const std::string& parameter : inner.parameters_) {
    parameters_.push_back(renamed(parameter, [](const std::string& item) { return item.rfind(' ') + 1; }));
  }
  const auto first_letter = [](const std::string& item) { return item.find_first_not_of(" &{"); };
  initializers_.push_back("{" + renamed(join(inner.initializers_, ", "), first_letter) + "}");
  for (const Argument& argument : inner.arguments_) adapt(arguments_.emplace_back(argument));
  members_ += fmt::format("  struct {0}_problem {{\n{1}  }} {0};\n", name, inner.members_);
  return *this;
}

TemplateCall& TemplateCall::function(const KernelWriter::DeviceFunction& function) {
  for (const auto& [declaration, argument] : function.members) {
    if (std::ranges::count(parameters_, declaration) == 0) member(declaration, argument);
  }
  members_ += function.text;
  has_function_ = true;
  return *this;
}

TemplateCall& TemplateCall::integer(const std::string& name, const Integer& integer) {
  if (const auto value = integer.value.constant()) {
    return constant(name, fmt::format("{}{}", *value, integer.is_wide ? "LL" : ""));
  }
  return member(fmt::format("{} {}", integer.is_wide ? "i64" : "int", name), integer);
}

TemplateCall& TemplateCall::size(const std::string& name, const Expr& value) {
  return integer(name, {value, false});
}

TemplateCall& TemplateCall::stride(const std::string& name, const Expr& value) {
  return integer(name, {value, true});
}

TemplateCall& TemplateCall::pointer(const std::string& name, DataType type, const Address& address) {
  const char* qualifier = address.of == Address::Of::input ? "const " : "";
  return member(fmt::format("{}{}* {}", qualifier, element_type(type), name), address);
}

TemplateCall& TemplateCall::tensor_map(const std::string& name, const TensorMap& map) {
  parameters_.push_back("const __grid_constant__ TensorMap " + name);
  members_ += fmt::format("  const TensorMap* {};\n", name);
  initializers_.push_back("&" + name);
  arguments_.emplace_back(map);
  return *this;
}

TemplateCall& TemplateCall::infinity_watch(const std::string& name) {
  parameters_.emplace_back("int* watch_fault, int watch_code");
  members_ += fmt::format("  mutable InfinityWatch {};\n", name);
  initializers_.emplace_back("{watch_fault, watch_code}");
  arguments_.emplace_back(FaultSlot{});
  return *this;
}

void TemplateCall::finish(const std::string& header, KernelCall launch, Recipe& recipe, int min_blocks,
                          const std::string& suffix) const {
  if (has_function_) recipe.source += "#include \"generated.cuh\"\n";
  recipe.source += fmt::format(
      "#include \"{0}\"\n\nstruct {1}_problem {{\n{2}}};\n\n"
      "extern \"C\" __global__ void __launch_bounds__({3}, {4}) ingot_{1}({5}) {{\n  {7}({1}_problem{{{6}}});\n}}\n",
      header, launch.entry + suffix, members_, launch.threads, min_blocks, join(parameters_, ", "),
      join(initializers_, ", "), launch.entry);
  launch.entry = "ingot_" + launch.entry + suffix;
  launch.arguments = arguments_;
  recipe.calls.push_back(std::move(launch));
}

Expr stride_of(const View& view, int axis) {
  return view.shape[axis] == 1 ? 0 : view.strides[axis];
}

bool is_multiple(const Expr& e, int64_t factor) {
  return known_divisor(e) % factor == 0;
}

bool is_vectorizable(const View& view, int axis, int64_t count) {
  for (int other = 0; other < std::ssize(view.shape); ++other) {
    if (other != axis && !is_multiple(stride_of(view, other), count)) return false;
  }
  return view.strides[axis] == 1 && is_multiple(view.shape[axis], count) && is_multiple(view.offset, count);
}

}  // namespace ingot::cuda
