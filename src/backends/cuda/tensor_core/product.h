#pragma once

#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/variant.h"
#include "base/data_type.h"

namespace ingot::cuda {

/// One spatial axis of a convolution. The defaults stand for an axis that it lacks.
struct WindowAxis {
  Expr in = 1, out = 1, window = 1;
  int64_t stride = 1, dilation = 1;
  Expr pad_begin = 0, pad_end = 0;

  /// How many inputs that many neighbouring outputs span, where the window is constant.
  int64_t reach(int64_t outputs) const { return (outputs - 1) * stride + (window.offset() - 1) * dilation + 1; }
};

/// A MatMul or a Conv as kernels/product.cuh sees it. The views are all [batches, rows, columns].
struct Product {
  Expr batches, rows, columns, depth;
  View a, b, out;
  std::optional<View> bias = {}, residual = {};
  Epilogue epilogue = {};
  bool terms_are_constant = true;  ///< The bias, and any scales and grids.

  /// Set where the left factor is gathered through a window. The rows of `a` are then the input's pixels, and its
  /// columns the channels of a group.
  bool is_convolution = false;
  bool transposed = false;
  Expr images = 1;
  std::array<WindowAxis, 3> axes = {};  ///< x, y, z: from the innermost.

  DataType element() const { return a.element; }
  /// The bytes in an operand's element, and the elements in 16 bytes.
  int width() const { return static_cast<int>(size_of(element())); }
  int piece() const { return 16 / width(); }
  bool suits_tensor_cores(const Target& target) const;
  const Expr& channels() const { return a.shape[2]; }
  /// Whether this is a convolution that is not transposed, over at most two axes, with a constant window.
  bool has_flat_window() const;
  /// Whether the result, the bias and the residual allow accesses of `count` elements.
  bool results_are_aligned(int64_t count) const;
};

/// Nothing for other steps, and for convolutions over more than three axes.
std::optional<Product> as_product(const Step& step);

/// The members that every product's kernel knows, for one that writes `vector` results at a time.
TemplateCall describe(const Product& product, int vector);

/// The shape of a block's work.
struct Tiling {
  int rows = 0, columns = 0, depth = 0;
  int splits = 1;  ///< Of the depth, among blocks.

  Expr tiles(const Product& product) const;
  /// "128x64" or "64x64_split4".
  std::string name() const;
  void describe(TemplateCall& call) const;
};

/// Appends a kernel whose splits leave their sums in the workspace, and if there are several, one that adds them.
Recipe recipe_with_partial_sums(const Product& product, const Tiling& tiling, TemplateCall call, KernelCall launch,
                                int min_blocks);
/// Whether splitting that way is worth trying, and keeps to the workspace's limit.
bool may_split_in_workspace(const Product& product, const Tiling& tiling, const StepOptions& options,
                            const Target& target);

// Each gives the variants of its kernels that can run the product, if any can.

Variants wgmma_persistent_variants(const Product& product, const StepOptions& options, const Target& target);
Variants wgmma_split_variants(const Product& product, const StepOptions& options, const Target& target);
Variants patch_variants(const Product& product, const StepOptions& options, const Target& target);
Variants depthwise_variants(const Product& product, const StepOptions& options, const Target& target);
Variants mma_variants(const Product& product, const StepOptions& options, const Target& target);
Variants simt_variants(const Product& product, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
