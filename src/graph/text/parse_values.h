#pragma once

#include <map>

#include "graph/graph.h"
#include "graph/text/lexer.h"

namespace ingot {

/// Reads the parts of a statement: numbers, expressions, types and attributes.
class ValueParser {
 public:
  explicit ValueParser(Lexer& lexer) : lexer_(lexer) {}

  /// Sets the extents of i0, i1, ... and forgets those of the data.
  void range_over(Dims shape);
  /// Sets the extents of d0, d1, ...
  void set_datum_extents(Dims extents) { datum_extents_ = std::move(extents); }
  /// Without an id, the size takes the next free one.
  Expr declare_size(const std::string& name, Range range = any_size, std::optional<int> id = {});

  /// Reads `open item, item, ... close`, which may span lines.
  void list(std::string_view open, std::string_view close, const std::function<void()>& read_item);
  /// A list in which a new name declares a size.
  Dims declaring_dims();
  /// Coordinates in `tensor`. A datum without a stated extent spans the axis where it occurs.
  Position position_in(const Dims& tensor);
  DataType element_type();
  Type type();
  /// `{1, 2}` or `random(seed)`.
  Tensor tensor(const Type& type);

  void read(Expr& value);
  void read(Dims& values);
  void read(Scalar& value);
  void read(float& value);
  void read(int64_t& value);
  void read(int& value);
  void read(bool& value);
  void read(Shape& values);
  void read(Axes& values);
  void read(std::string& value) { value = lexer_.string(); }
  void read(DataType& value) { value = element_type(); }
  void read(Reduction& value);
  void read(std::optional<Reduction>& value) { read(value.emplace()); }
  void read(Activation::Kind& value);
  void read(Epilogue::Residual& value);
  void read(op::Recurrent::Cell& value);

 private:
  Expr sum();
  Expr term();
  Expr factor();
  Expr variable(const std::string& name);

  Lexer& lexer_;
  std::map<std::string, Expr> sizes_;
  int next_size_id_ = 0;
  bool may_declare_ = false;
  Dims index_extents_;
  Dims datum_extents_;
  std::optional<Expr> axis_extent_;
};

std::string_view name_of(Epilogue::Residual residual);

}  // namespace ingot
