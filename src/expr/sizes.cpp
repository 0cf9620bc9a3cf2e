#include "expr/sizes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "expr/polynomial.h"

namespace ingot {
namespace {

struct Bindings {
  const Sizes& sizes;
  std::span<const int64_t> indices;
  std::span<const int64_t> data;

  int64_t value_of(const Expr& e) const {
    int64_t sum = e.offset();
    for (const Term& term : e.terms()) {
      int64_t value = term.coefficient;
      for (const auto& factor : term.factors) value = polynomial::checked_multiply(value, value_of(*factor));
      sum = polynomial::checked_add(sum, value);
    }
    return sum;
  }

  int64_t value_of(const Atom& atom) const {
    if (atom.kind == Atom::Kind::size) {
      const std::optional<int64_t> value = sizes.find(atom.id);
      if (!value) fail(Code::internal, "the size {} has no value", quote(atom.name));
      return *value;
    }
    if (atom.is_variable()) {
      const std::span<const int64_t> values = atom.kind == Atom::Kind::index ? indices : data;
      ensure(static_cast<size_t>(atom.id) < values.size(), "every index and datum has a value");
      return values[atom.id];
    }
    const int64_t a = value_of(atom.left);
    const int64_t b = value_of(atom.right);
    if (atom.kind == Atom::Kind::min) return std::min(a, b);
    if (atom.kind == Atom::Kind::max) return std::max(a, b);
    if (atom.kind == Atom::Kind::floor_div) return polynomial::floor_quotient(a, b);
    return b <= 0 ? 0 : a % b + (a % b < 0 ? b : 0);
  }
};

}  // namespace

void Sizes::set(int id, int64_t value) {
  if (id >= slots()) values_.resize(id + 1);
  values_[id] = value;
}

void Sizes::unset(int id) {
  if (id < slots()) values_[id].reset();
}

std::optional<int64_t> Sizes::find(int id) const {
  return id < slots() ? values_[id] : std::nullopt;
}

int64_t evaluate(const Expr& e, const Sizes& sizes, std::span<const int64_t> indices, std::span<const int64_t> data) {
  return Bindings{sizes, indices, data}.value_of(e);
}

Shape evaluate(const Dims& dims, const Sizes& sizes) {
  Shape shape;
  shape.reserve(dims.size());
  for (const Expr& dim : dims) shape.push_back(evaluate(dim, sizes));
  return shape;
}

bool is_known(const Expr& e, const Sizes& sizes) {
  bool known = true;
  for_each_variable(e, [&](const Atom& atom) { known &= atom.kind != Atom::Kind::size || sizes.find(atom.id); });
  return known;
}

Expr with_sizes(const Expr& e, const Sizes& sizes) {
  return substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
    return atom.kind == Atom::Kind::size ? sizes.find(atom.id) : std::nullopt;
  });
}

Dims with_sizes(const Dims& dims, const Sizes& sizes) {
  Dims result;
  for (const Expr& dim : dims) result.push_back(with_sizes(dim, sizes));
  return result;
}

}  // namespace ingot
