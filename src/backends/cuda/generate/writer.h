#pragma once

#include <fmt/core.h>

#include <map>
#include <set>

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// The type of an element in memory, as prelude.cuh names it: "f16".
std::string element_type(DataType type);
/// The type of a register that holds such an element: "float".
std::string register_type(DataType type);
/// The reduction as functions.cuh names it: "Sum".
std::string reduction_type(Reduction reduction);
/// C++ for `value` in a register of that type.
std::string literal_text(Scalar value, DataType type);

/// Writes one `__global__` function, and collects its arguments.
///
/// The body computes with the signed type `Index`. That is `int` if every printed expression is seen to fit, and `i64`
/// if one cannot. Where it depends on the sizes the function is written both ways, and the grid of one call is empty.
class KernelWriter {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    add_line(fmt::vformat(format, fmt::make_format_args(arguments...)));
  }
  /// Starts a block after `header`, such as "if (x)", which may be empty.
  void open(const std::string& header);
  void close();

  /// The parameter that points at an operand, added on first use: "in0", "out1".
  std::string input(int operand, DataType type);
  std::string output(int operand, DataType type);
  /// Adds any other parameter, unless it is there already.
  void parameter(const std::string& declaration, const Argument& argument);
  /// The two parameters of a `FaultSlot`, added on first use: "fault, code".
  std::string fault_slot();
  /// The name of an `OverflowWatch` that lives as long as the thread.
  std::string overflow_watch();

  /// `e` as C++. Sizes become parameters; the body must declare `Index i0` for index 0, and `Index d3` for datum 3.
  std::string print(const Expr& e);
  /// Like `print`, but first gives a name to each division in `e`, for use until the current block closes.
  std::string hoist(const Expr& e);
  /// Names the divisions without printing `e`, and only those that depend on no index but `axis`.
  void hoist_along(const Expr& e, int axis);
  /// Prints that index as `name` from now on.
  void name_index(int axis, std::string name) { index_names_[axis] = std::move(name); }
  /// Widens `Index` where it could not hold `value`, for arithmetic that the body does by itself.
  void reserve(const Expr& value);

  /// Appends the function to the recipe's source, and `call`, completed with its arguments, to the recipe's calls.
  /// `min_blocks` is the second launch bound, or 0 for none.
  void finish(KernelCall call, Recipe& recipe, int min_blocks = 0) const;

  struct Parameter {
    std::string declaration;
    Argument argument;
  };
  /// A member function, and the members that it reads.
  struct DeviceFunction {
    std::string text;
    std::vector<Parameter> members;
  };
  /// Instead of `finish`. `declarations` are the function's parameters.
  DeviceFunction as_function(const std::string& name, const std::string& result, const std::string& declarations) const;

 private:
  using AtomPointer = std::shared_ptr<const Atom>;

  void add_line(const std::string& text);
  std::string sum_text(const Expr& e);
  std::string atom_text(const AtomPointer& atom);
  void name_divisions(const Expr& e, std::optional<int> only_axis);
  std::string size_parameter(const Expr& value);
  Expr magnitude(const Expr& e);
  Expr magnitude(const AtomPointer& atom);
  Expr fits_32_bits() const;

  std::string body_;
  std::vector<Parameter> parameters_;
  std::vector<Expr> sizes_;
  std::map<int, std::string> index_names_;
  std::vector<std::map<Expr, std::string, FormLess>> scopes_ = {{}};  // The named divisions of each open block.
  int next_name_ = 0;
  std::set<Expr, FormLess> magnitudes_;  // Bounds, in the sizes alone, on all that `Index` must hold.
  bool is_always_wide_ = false;
  std::string prologue_;
};

}  // namespace ingot::cuda
