#pragma once

#include <map>

#include "expr/expr.h"
#include "plan/archive/wire.h"

// Expressions in an archive. Each is spelled out where it first occurs, and referred to by number after that.

namespace ingot {

/// The highest id of a size that an archive may hold.
constexpr int max_size_id = 1 << 20;

class ExprWriter {
 public:
  ExprWriter(WireWriter& wire, bool keeps_names) : wire_(wire), keeps_names_(keeps_names) {}
  void write(const Expr& e);

 private:
  void write(const Atom& atom);

  WireWriter& wire_;
  bool keeps_names_;
  std::map<Expr, uint64_t, FormLess> numbers_;
};

/// Rebuilds expressions through their constructors, so their ranges and hashes are never taken on trust.
class ExprReader {
 public:
  explicit ExprReader(WireReader& wire) : wire_(wire) {}
  Expr read() { return read_expr(0).expr; }

 private:
  /// Traversals recurse, and revisit shared subexpressions, so both depth and atom count are limited.
  struct Measured {
    Expr expr;
    int depth = 0;
    int64_t atoms = 0;
  };

  Measured read_expr(int nesting);
  Measured read_atom(int nesting);

  WireReader& wire_;
  std::vector<Measured> known_;
};

}  // namespace ingot
