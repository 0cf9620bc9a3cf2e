#pragma once

#include <set>

#include "import/import.h"

namespace ingot::frontend {

class Emitter;

/// The types of a model's inputs, and the sizes in them.
class InputSizes {
 public:
  /// Throws `invalid_argument` for a stated shape that does not fit.
  InputSizes(const std::vector<onnx::ValueInfo>& inputs, const std::map<std::string, ShapeRange>& stated);

  /// Makes the sizes, and returns each input's shape.
  std::vector<Dims> declare(Emitter& emitter);

  /// Where no range was stated, leaves out the smallest values if they all fail a check: an image smaller than a
  /// window, say. Expressions simplify further without them. Returns whether a range changed.
  bool narrow_to(const std::vector<Check>& checks);
  /// Moves the assumed values in `typical` until they pass the checks, as far as possible. Throws
  /// `invalid_argument` if stated ones alone fail a check.
  void fit_typical(const std::vector<Check>& checks, Sizes& typical);
  /// Takes 2 as the typical value of those sizes that have 1 and may be larger. Returns whether there were any.
  bool avoid_ones(const std::set<int>& ids);

 private:
  struct Size {
    std::string name;
    Range range = any_size;
    int64_t typical = 1;
    bool is_stated = false;
    std::optional<int> id = {};  ///< Unset if the range holds one value.
  };

  Size& size_for(const onnx::ValueInfo& input, size_t axis, const onnx::Dimension& dimension);
  void add_input(const onnx::ValueInfo& input, const ShapeRange* stated);
  /// The checks that use no other sizes than the inputs', by the id of each that they use.
  std::map<int, std::vector<const Check*>> checks_by_size(const std::vector<Check>& checks) const;

  std::vector<Size> sizes_;
  std::map<std::string, size_t> named_;
  std::vector<std::vector<size_t>> shapes_;  ///< Indices into `sizes_`.
};

/// The dimension's own name, or else "input.axis".
std::string size_name(const onnx::ValueInfo& input, size_t axis, const onnx::Dimension& dimension);

}  // namespace ingot::frontend
