#pragma once

#include <exception>

#include "plugin/instance.h"

namespace ingot {

/// Ingot's side of an `IngotShapeCall`: it keeps the expressions that the plugin's handles stand for.
class ShapeCall : private IngotShapeCall {
 public:
  ShapeCall(std::span<const Type> inputs, std::string label);
  ShapeCall(const ShapeCall&) = delete;
  ShapeCall& operator=(const ShapeCall&) = delete;

  IngotShapeCall* get() { return this; }
  /// Throws the first error that a callback met, since none may pass through the plugin.
  PluginShapes finish();

 private:
  template <auto method, typename Result, typename... Args>
  static Result callback(IngotShapeCall* call, Args... arguments) noexcept;

  IngotSize keep(Expr size);
  Expr size_at(IngotSize handle) const;

  IngotSize on_constant(int64_t value) { return keep(value); }
  IngotSize on_combine(int32_t operation, IngotSize first, IngotSize second);
  int32_t on_is_constant(IngotSize size, int64_t* value) const;
  void on_require_at_most(IngotSize first, IngotSize second, const char* message);
  void on_add_output(const IngotType* type);

  std::string label_;
  std::vector<Expr> sizes_;
  std::vector<std::vector<IngotSize>> input_shapes_;
  std::vector<IngotType> input_types_;
  PluginShapes result_;
  std::exception_ptr error_;
};

}  // namespace ingot
