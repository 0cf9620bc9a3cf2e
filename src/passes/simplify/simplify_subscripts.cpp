#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "graph/indexing.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Numbers within this bound can be added and multiplied without overflow.
constexpr int64_t largest_number = int64_t{1} << 30;
constexpr int most_atoms = 48;

bool is_modest(int64_t number) {
  return number >= -largest_number && number <= largest_number;
}

/// Whether arithmetic on `e` can neither overflow its coefficients nor grow without bound.
bool is_modest(const Expr& e) {
  const auto is_modest_term = [](const Term& term) {
    return is_modest(term.coefficient) && term.factors.size() <= 3 &&
           std::ranges::all_of(term.factors, [](const auto& atom) {
             return atom->is_variable() || (is_modest(atom->left) && is_modest(atom->right));
           });
  };
  return is_modest(e.offset()) && atom_count({&e, 1}, most_atoms) <= most_atoms &&
         std::ranges::all_of(e.terms(), is_modest_term);
}

bool fits_in(const Expr& e, DataType type) {
  if (type == DataType::int64) return true;
  const Range range = e.range();
  return range.min >= lowest_of(type).integer() && range.max <= highest_of(type).integer();
}

/// The integers of a tensor as a function of their position, if they grow evenly along each axis.
std::optional<Expr> as_affine(const Tensor& tensor, const Position& position) {
  if (tensor.element_count() == 0) return std::nullopt;
  const Shape& shape = tensor.shape();
  const Shape strides = dense_strides(shape);
  const int64_t first = element_at(tensor, 0).integer();
  if (!is_modest(first)) return std::nullopt;
  Shape steps(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t second = shape[axis] > 1 ? element_at(tensor, strides[axis]).integer() : first;
    if (!is_modest(second)) return std::nullopt;
    steps[axis] = second - first;
  }
  Shape at(shape.size());
  int64_t offset = 0;
  do {
    int64_t expected = first;
    for (size_t axis = 0; axis < shape.size(); ++axis) expected += steps[axis] * at[axis];
    if (element_at(tensor, offset++).integer() != expected) return std::nullopt;
  } while (advance(at, shape));

  Expr value = first;
  for (size_t axis = 0; axis < shape.size(); ++axis) value = value + position[axis] * steps[axis];
  return value;
}

/// Each element of an integer or boolean value as a function of its position.
std::optional<Expr> as_expression(Value value) {
  if (is_float(value.element())) return std::nullopt;
  const ElementRef element = ElementRef::of(value).at_source();
  std::optional<Expr> e;
  if (const auto* iota = element.value.as<op::Iota>()) e = at_position(iota->value, element.position);
  if (const auto* constant = element.value.as<op::Constant>()) e = as_affine(constant->value, element.position);
  return e && fits_in(*e, value.element()) && is_modest(*e) ? e : std::nullopt;
}

Expr is_at_most(const Expr& a, const Expr& b) {
  return is_less(a, b + 1);
}

std::optional<Expr> apply_to_expressions(Function function, const std::vector<Expr>& in, DataType result) {
  const bool is_boolean = result == DataType::boolean;
  const auto divides_plainly = [&] { return proves_non_negative(in[0]) && proves_less(0, in[1]); };
  switch (function) {
    case Function::neg: return -in[0];
    case Function::add: return in[0] + in[1];
    case Function::sub: return in[0] - in[1];
    case Function::mul: return in[0] * in[1];
    case Function::min: return min(in[0], in[1]);
    case Function::max: return max(in[0], in[1]);
    case Function::div: return divides_plainly() ? std::optional(floor_div(in[0], in[1])) : std::nullopt;
    case Function::mod:
    case Function::fmod: return divides_plainly() ? std::optional(mod(in[0], in[1])) : std::nullopt;
    case Function::less: return is_less(in[0], in[1]);
    case Function::less_equal: return is_at_most(in[0], in[1]);
    case Function::equal: return is_equal(in[0], in[1]);
    case Function::bit_not: return is_boolean ? std::optional(1 - in[0]) : std::nullopt;
    case Function::bit_and: return is_boolean ? std::optional(min(in[0], in[1])) : std::nullopt;
    case Function::bit_or: return is_boolean ? std::optional(max(in[0], in[1])) : std::nullopt;
    case Function::select: return select(in[0], in[1], in[2]);
    case Function::cast: return is_float(result) ? std::nullopt : std::optional(in[0]);
    default: return std::nullopt;
  }
}

Value simplify_position_map(Rewriter& rewriter, Value old) {
  std::vector<Expr> arguments;
  for (const Value input : old.node().inputs) {
    const std::optional<Expr> argument = as_expression(rewriter.peek(input));
    if (!argument) return {};
    arguments.push_back(*argument);
  }
  const std::optional<Expr> value = apply_to_expressions(old.as<op::Map>()->function, arguments, old.element());
  return value && fits_in(*value, old.element()) ? rewriter.builder().iota(old.type(), *value) : Value();
}

Value simplify_gather(Builder& builder, Value old, const Values& inputs) {
  Position source = old.as<op::Gather>()->source;
  Values subscripts;
  std::vector<Expr> replacements;
  for (int id = 0; id + 1 < inputs.size(); ++id) {
    const Expr extent = datum_extent(source, id);
    const std::optional<Expr> known = as_expression(inputs[id + 1]);
    if (known && proves_non_negative(*known) && proves_less(*known, extent)) {
      replacements.push_back(*known);
    } else {
      replacements.push_back(Expr::datum(static_cast<int>(subscripts.size()), extent));
      subscripts.push_back(inputs[id + 1]);
    }
  }
  for (Expr& coordinate : source) {
    coordinate = substitute(coordinate, [&](const Atom& atom) {
      return atom.kind == Atom::Kind::datum ? std::optional(replacements[atom.id]) : std::nullopt;
    });
  }
  if (subscripts.empty()) return builder.reindex(inputs[0], old.shape(), {source});
  const ElementRef data = gathered_element(inputs[0], source, subscripts.size());
  return builder.gather(data.value, subscripts, data.position);
}

}  // namespace

Graph simplify_subscripts(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    if (old.as<op::Map>()) return simplify_position_map(rewriter, old);
    if (old.as<op::Gather>()) return simplify_gather(rewriter.builder(), old, rewriter.inputs_of(old.node()));
    return {};
  });
}

}  // namespace ingot::passes
