#include "backends/cuda/generate/writer.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/text.h"

namespace ingot::cuda {
namespace {

// Half of what an int holds, so that a loop may step past its end and a block may overhang its tensor.
constexpr int64_t int32_limit = int64_t{1} << 30;

Expr as_expr(const std::shared_ptr<const Atom>& atom) {
  return Expr::sum(0, {{1, {atom}}});
}

bool varies_only_along(const Expr& e, int axis) {
  bool holds = true;
  for_each_variable(e, [&](const Atom& atom) {
    if (atom.varies && (atom.kind != Atom::Kind::index || atom.id != axis)) holds = false;
  });
  return holds;
}

std::string integer_text(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "i64(1ULL << 63)";
  return std::abs(value) <= std::numeric_limits<int32_t>::max() ? std::to_string(value) : fmt::format("{}LL", value);
}

}  // namespace

std::string element_type(DataType type) {
  switch (type) {
    case DataType::float32: return "float";
    case DataType::float64: return "double";
    case DataType::float16: return "f16";
    case DataType::bfloat16: return "bf16";
    case DataType::float8e4m3fn: return "f8";
    case DataType::boolean: return "b8";
    default: return fmt::format("{}{}", is_unsigned(type) ? 'u' : 'i', size_of(type) * 8);
  }
}

std::string register_type(DataType type) {
  if (is_short_float(type)) return "float";
  return type == DataType::boolean ? "bool" : element_type(type);
}

std::string reduction_type(Reduction reduction) {
  std::string name(name_of(reduction));
  name[0] = static_cast<char>(std::toupper(name[0]));
  return name;
}

std::string literal_text(Scalar value, DataType type) {
  if (type == DataType::boolean) return value.real() != 0 ? "true" : "false";
  if (!is_float(type)) return fmt::format("{}({})", element_type(type), integer_text(value.as(type).integer()));

  const bool is_double = type == DataType::float64;
  const double real = value.as(is_double ? type : DataType::float32).real();
  if (!std::isfinite(real)) {
    const uint32_t bits = std::isnan(real) ? 0x7fc00000 : std::bit_cast<uint32_t>(static_cast<float>(real));
    return fmt::format(fmt::runtime(is_double ? "double(bit_cast<float>({:#x}U))" : "bit_cast<float>({:#x}U)"), bits);
  }
  std::string text = is_double ? fmt::format("{}", real) : fmt::format("{}", static_cast<float>(real));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return is_double ? text : text + "F";
}

void KernelWriter::add_line(const std::string& text) {
  if (!text.empty() && text[0] != '#') body_.append(2 * scopes_.size(), ' ');
  body_ += text + "\n";
}

void KernelWriter::open(const std::string& header) {
  add_line(header.empty() ? "{" : header + " {");
  scopes_.emplace_back();
}

void KernelWriter::close() {
  ensure(scopes_.size() > 1, "a block is open");
  scopes_.pop_back();
  add_line("}");
}

std::string KernelWriter::input(int operand, DataType type) {
  std::string name = fmt::format("in{}", operand);
  parameter(fmt::format("const {}* {}", element_type(type), name), Address{Address::Of::input, operand});
  return name;
}

std::string KernelWriter::output(int operand, DataType type) {
  std::string name = fmt::format("out{}", operand);
  parameter(fmt::format("{}* {}", element_type(type), name), Address{Address::Of::output, operand});
  return name;
}

void KernelWriter::parameter(const std::string& declaration, const Argument& argument) {
  if (std::ranges::count(parameters_, declaration, &Parameter::declaration) == 0) {
    parameters_.push_back({declaration, argument});
  }
}

std::string KernelWriter::fault_slot() {
  parameter("int* fault, int code", FaultSlot{});
  return "fault, code";
}

std::string KernelWriter::overflow_watch() {
  prologue_ = fmt::format("  OverflowWatch watch = {{{}}};\n", fault_slot());
  return "watch";
}

std::string KernelWriter::print(const Expr& e) {
  reserve(e);
  return sum_text(e);
}

std::string KernelWriter::hoist(const Expr& e) {
  name_divisions(e, {});
  return print(e);
}

void KernelWriter::hoist_along(const Expr& e, int axis) {
  name_divisions(e, axis);
}

void KernelWriter::reserve(const Expr& value) {
  const Expr bound = magnitude(value);
  if (bound.range().min >= int32_limit) is_always_wide_ = true;
  if (bound.range().max >= int32_limit) magnitudes_.insert(bound);
}

std::string KernelWriter::sum_text(const Expr& e) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    const bool subtracts = coefficient < 0 && coefficient != std::numeric_limits<int64_t>::min();
    const int64_t shown = subtracts ? -coefficient : coefficient;
    if (subtracts || !text.empty()) text += text.empty() ? "-" : subtracts ? " - " : " + ";
    text += factors;
    if (factors.empty() || shown != 1) text += (factors.empty() ? "" : " * ") + integer_text(shown);
  };
  for (const Term& term : e.terms()) {
    append(term.coefficient, join(term.factors, " * ", [&](const AtomPointer& atom) { return atom_text(atom); }));
  }
  if (e.offset() != 0 || text.empty()) append(e.offset(), "");
  return text;
}

std::string KernelWriter::atom_text(const AtomPointer& atom) {
  if (!atom->varies) return size_parameter(as_expr(atom));
  if (atom->kind == Atom::Kind::index && index_names_.contains(atom->id)) return index_names_.at(atom->id);
  if (atom->is_variable()) return fmt::format("{}{}", atom->kind == Atom::Kind::index ? 'i' : 'd', atom->id);
  const Expr key = as_expr(atom);
  for (const auto& scope : scopes_) {
    if (const auto named = scope.find(key); named != scope.end()) return named->second;
  }

  const char* function = atom->kind == Atom::Kind::min ? "least" : "most";
  if (atom->kind == Atom::Kind::floor_div) function = proves_non_negative(atom->left) ? "udiv" : "floor_div";
  if (atom->kind == Atom::Kind::mod) function = proves_non_negative(atom->left) ? "umod" : "floor_mod";
  const std::string left = print(atom->left);
  return fmt::format("{}({}, {})", function, left, print(atom->right));
}

void KernelWriter::name_divisions(const Expr& e, std::optional<int> only_axis) {
  for (const Term& term : e.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (!atom->varies || atom->is_variable()) continue;
      const Expr key = as_expr(atom);
      if (std::ranges::any_of(scopes_, [&](const auto& scope) { return scope.contains(key); })) continue;
      name_divisions(atom->left, only_axis);
      name_divisions(atom->right, only_axis);
      if (only_axis && !varies_only_along(key, *only_axis)) continue;
      const std::string name = fmt::format("t{}", next_name_++);
      line("const Index {} = {};", name, atom_text(atom));
      scopes_.back().emplace(key, name);
    }
  }
}

std::string KernelWriter::size_parameter(const Expr& value) {
  const size_t i = std::ranges::find(sizes_, value) - sizes_.begin();
  if (i == sizes_.size()) sizes_.push_back(value);
  return fmt::format("n{}", i);
}

// A bound on the absolute value of `e` and of each partial sum of it.
Expr KernelWriter::magnitude(const Expr& e) {
  const auto absolute = [&](int64_t value) {
    if (value > -int32_limit && value < int32_limit) return std::abs(value);
    is_always_wide_ = true;
    return int64_t{1};
  };
  Expr bound = absolute(e.offset());
  for (const Term& term : e.terms()) {
    Expr product = absolute(term.coefficient);
    for (const AtomPointer& atom : term.factors) product = product * magnitude(atom);
    bound = bound + product;
  }
  return bound;
}

Expr KernelWriter::magnitude(const AtomPointer& atom) {
  if (!atom->varies) {
    Expr value = as_expr(atom);
    if (atom->range.min >= 0 && atom->range.max <= any_size.max) return value;
    // Clamped, so that sums and products of these cannot overflow on the host.
    const Expr clamped = max(min(value, int32_limit), -int32_limit);
    return max(clamped, -clamped);
  }
  switch (atom->kind) {
    case Atom::Kind::floor_div:
      if (atom->right.varies()) return magnitude(atom->left);
      return floor_div(magnitude(atom->left), max(atom->right, 1)) + 1;
    case Atom::Kind::min:
    case Atom::Kind::max: {
      const Expr bound = max(magnitude(atom->left), magnitude(atom->right));
      const bool is_clamped = atom->range.min > -int32_limit && atom->range.max < int32_limit;
      return is_clamped ? min(bound, std::max(-atom->range.min, atom->range.max)) : bound;
    }
    default: return magnitude(atom->right);
  }
}

Expr KernelWriter::fits_32_bits() const {
  if (is_always_wide_) return 0;
  Expr largest = 0;
  for (const Expr& bound : magnitudes_) largest = max(largest, bound);
  return is_less(largest, int32_limit);
}

KernelWriter::DeviceFunction KernelWriter::as_function(const std::string& name, const std::string& result,
                                                       const std::string& declarations) const {
  const bool is_wide = fits_32_bits() != 1;
  const char* index_type = is_wide ? "i64" : "int";
  DeviceFunction function = {
      fmt::format("INGOT_DEVICE {} {}({}) const {{\n  using Index = {};\n", result, name, declarations, index_type),
      parameters_};
  for (size_t i = 0; i < sizes_.size(); ++i) {
    function.members.push_back({fmt::format("{} {}_n{}", index_type, name, i), Integer{sizes_[i], is_wide}});
    function.text += fmt::format("  const Index n{1} = {0}_n{1};\n", name, i);
  }
  function.text += prologue_ + body_ + "}\n";
  return function;
}

void KernelWriter::finish(KernelCall call, Recipe& recipe, int min_blocks) const {
  ensure(scopes_.size() == 1, "every block is closed");
  const Expr fits = fits_32_bits();
  for (const bool is_wide : {false, true}) {
    const Expr is_used = is_wide ? 1 - fits : fits;
    if (is_used == 0) continue;

    KernelCall instance = call;
    if (is_wide) instance.entry += "_wide";
    instance.grid[0] = call.grid[0] * is_used;
    const char* index_type = is_wide ? "i64" : "int";
    std::vector<std::string> declarations;
    for (const Parameter& parameter : parameters_) {
      declarations.push_back(parameter.declaration);
      instance.arguments.push_back(parameter.argument);
    }
    for (size_t i = 0; i < sizes_.size(); ++i) {
      declarations.push_back(fmt::format("{} n{}", index_type, i));
      instance.arguments.emplace_back(Integer{sizes_[i], is_wide});
    }
    recipe.source +=
        fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}{}) {}({}) {{\n", call.threads,
                    min_blocks > 0 ? fmt::format(", {}", min_blocks) : "", instance.entry, join(declarations, ", "));
    recipe.source += fmt::format("  using Index = {};\n{}{}}}\n", index_type, prologue_, body_);
    recipe.calls.push_back(std::move(instance));
  }
}

}  // namespace ingot::cuda
