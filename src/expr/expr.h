#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Inclusive bounds. The extremes of int64 stand for "no bound".
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool operator==(const Range&) const = default;
};

/// What a size may be when nothing more is known.
constexpr Range any_size = {0, std::numeric_limits<int32_t>::max()};

struct Atom;
struct Term;

/// An integer expression, for dimensions and for indices: a constant plus a sum of terms.
///
/// Every operation simplifies and sorts its result, so `==` (which compares forms) finds most equal values.
/// Expressions are immutable, cheap to copy and safe to share between threads. Overflow throws.
class Expr {
 public:
  Expr(int64_t value = 0) : offset_(value) {}

  /// A number that is fixed for one run, such as the batch size. `id` is its slot in `Sizes`.
  static Expr size(int id, std::string name, Range range = any_size);
  /// The position along `axis` of the element in question: 0 <= index < extent. It is 0 where the extent is 1.
  static Expr index(int axis, const Expr& extent);
  /// A subscript read from a tensor, as in a gather: 0 <= datum < extent.
  static Expr datum(int id, const Expr& extent);
  /// Sorts and merges `terms`, whose factors are sorted already.
  static Expr sum(int64_t offset, std::vector<Term> terms);

  bool is_constant() const { return !terms_; }
  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(offset_); }
  int64_t offset() const { return offset_; }
  std::span<const Term> terms() const;
  /// The atom that this expression is, if it is nothing more.
  const Atom* as_atom() const;

  Range range() const;
  /// Depends on the form alone, so it is the same in every process.
  uint64_t hash() const;
  /// Whether an index or a datum occurs, so that the value differs between elements.
  bool varies() const;

  bool operator==(const Expr& other) const;
  /// An arbitrary order of forms, for sorted containers. To compare values, see `proves_less`.
  std::strong_ordering compare_form(const Expr& other) const;

 private:
  struct Terms;
  int64_t offset_ = 0;
  std::shared_ptr<const Terms> terms_;
};

/// A variable, or an operation that a polynomial cannot express.
struct Atom {
  enum class Kind { size, index, datum, floor_div, mod, min, max };

  Kind kind = Kind::size;
  int id = 0;        ///< Of a size or a datum; the axis of an index.
  std::string name;  ///< Of a size.
  Expr left;         ///< An operation's first operand.
  Expr right;        ///< An operation's second operand; the extent of an index or a datum.
  Expr quotient;     ///< Of a mod: floor_div(left, right), with which it can recombine.
  Range range;
  uint64_t hash = 0;
  bool varies = false;

  bool is_variable() const { return kind == Kind::size || kind == Kind::index || kind == Kind::datum; }
};

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

struct FormLess {
  bool operator()(const Expr& a, const Expr& b) const { return a.compare_form(b) < 0; }
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);

/// Rounds down. The divisor is never negative. It is zero only for empty tensors, and the result is then unspecified.
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
/// In [0, b), on the same terms as `floor_div`.
Expr mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

/// 1 where it holds, else 0.
Expr is_less(const Expr& a, const Expr& b);
Expr is_equal(const Expr& a, const Expr& b);
/// `condition` is 0 or 1.
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);

/// True only where the claim holds for all values of the variables; false means "not known".
bool proves_non_negative(const Expr& e);
bool proves_less(const Expr& a, const Expr& b);
bool proves_at_most(const Expr& a, const Expr& b);
/// `a / b`, if `b` provably divides `a`.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& b);
/// A number that divides every value of `e`; 0 if `e` is 0.
int64_t known_divisor(const Expr& e);

/// Replaces each variable for which `replacement` gives a value, and simplifies. Extents are rewritten too.
Expr substitute(const Expr& e, const std::function<std::optional<Expr>(const Atom&)>& replacement);
/// Visits every occurrence of a variable, but not those in extents.
void for_each_variable(const Expr& e, const std::function<void(const Atom&)>& visit);

/// "batch*3 + i0/7%8", with `d0` for a datum. Division rounds down.
std::string to_string(const Expr& e);

}  // namespace ingot
