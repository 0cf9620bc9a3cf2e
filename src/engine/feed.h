#pragma once

#include <ingot/error.h>
#include <ingot/options.h>

#include "network/model.h"
#include "runtime/executable.h"

// What a run gives, whether a plan takes it, and how to restate a model so that its plan does.

namespace ingot {

struct Feed {
  /// The optional inputs that are given, in the order of their names.
  std::vector<std::string> optional = {};
  /// Of the required inputs, and then of those.
  std::vector<Shape> shapes = {};
  /// Whether its values may be too large for float16.
  bool avoids_half = false;
};

/// Why the plan does not take inputs of these shapes, as far as they alone tell. `sizes` is scratch, for one plan only.
std::optional<Error> refusal_of(const Executable& executable, std::span<const Shape> shapes, Sizes& sizes);

/// Whether a dynamic dimension is larger than the plan's range for it.
bool exceeds_ranges(const Executable& executable, std::span<const Shape> shapes);

/// Makes those inputs required, and the last.
void require_inputs(onnx::Model& model, const std::vector<std::string>& optional);

/// How closely a plan is fitted to the shapes of a run.
enum class Fit {
  pattern,  ///< Sizes of 0 and 1 are fixed, and a name joins only sizes that are equal.
  exact,
};

/// Restates the required inputs' shapes. Returns false if they contradict a rank, a fixed size or a stated range.
bool fit_inputs(onnx::Model& model, std::map<std::string, ShapeRange>& ranges, std::span<const Shape> shapes, Fit fit);

}  // namespace ingot
