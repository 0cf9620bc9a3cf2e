#pragma once

#include <set>

#include "expr/sizes.h"
#include "graph/builder.h"
#include "import/array/array.h"
#include "import/array/partial_evaluation.h"

namespace ingot::frontend {

/// One graph under construction: the model's, a branch, or a loop's body.
struct GraphFrame {
  GraphFrame* parent = nullptr;
  Builder builder = {};
  PartialEvaluator evaluator = {};
  /// Arrays of the parent that became this graph's last inputs, in order.
  Arrays captured = {};
  /// This graph's counterpart of each value of the parent, by the parent's id.
  std::map<int, Value> counterparts = {};
  /// In a branch: the parent's condition, and its value here.
  Array condition = {};
  bool truth = false;
  /// In a loop's body: the number of the trip.
  Array trip = {};
};

/// Thrown when the graph's structure depends on the values of these inputs. It is not an exception type, so that no
/// error handler catches it.
struct InputsNeeded {
  std::vector<std::string> names;
};

/// What an integer that is read at run time may be.
enum class SizeKind {
  count,   ///< A negative one fails the run.
  offset,  ///< Any integer; it saturates at the limits of int32.
};

/// A TensorScatter along the tokens of a KV cache, which an Attention that reads it may take over.
struct CacheWrite {
  Array cache;
  Array update;
  Array starts;
  Array result;
  Array replacement = {};  ///< Of the result, where the model returns that.
};

/// Emits arrays into the innermost graph, answers queries by partial evaluation, and owns the size variables.
class Emitter {
 public:
  Emitter() = default;
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  GraphFrame& frame() { return *innermost_; }
  Builder& builder() { return innermost_->builder; }
  /// Runs `work` with `nested` as the innermost graph.
  void within(GraphFrame& nested, const std::function<void()>& work);

  Array wrap(Value value);
  Value local(const Array& array) { return local_to(*innermost_, array); }

  Array constant(Tensor value);
  Array full(DataType type, const Dims& shape, Scalar value);
  /// int64; `value` is over `identity_position(shape)`.
  Array iota(const Dims& shape, const Expr& value);
  /// int64: 0 to count - 1.
  Array arange(const Expr& count);
  /// An int64 vector.
  Array integers(const Dims& values);

  std::optional<Tensor> find_constant(const Array& x);
  /// Empty unless `x` is small.
  std::vector<SymbolicElement> elements(const Array& x);
  /// Set if `x` is small, and each element is an integer expression of the sizes.
  std::optional<Dims> find_integers(const Array& x);
  /// A condition's value, if constants or the enclosing branches decide it.
  std::optional<bool> find_truth(const Array& condition);
  /// `x` as a constant or as sizes where it is known, so that the arithmetic behind it is dead.
  Array simplified(const Array& x);

  /// Throws `InputsNeeded` if `x` follows from a few small inputs of the model.
  void specialize_on(const Array& x);
  /// For a tensor that decides the graph's structure; `what` names it in the error. One that follows from the
  /// input shapes is assumed to have its typical value.
  Tensor need_constant(const Array& x, std::string_view what);
  /// Each element as an expression, read at run time if need be.
  Dims read_integers(const Array& x, SizeKind kind);
  Expr read_integer(const Array& x, SizeKind kind);
  /// A new size that is the value of an int64 scalar, and at most `most`.
  Expr read_count(const Array& scalar, const Expr& most);

  Expr new_size(std::string name, Range range, int64_t typical);
  /// With a generated name.
  Expr new_size(Range range, int64_t typical);
  /// Sizes are numbered in order of creation.
  int size_count() const { return typical_.slots(); }
  const Sizes& typical_sizes() const { return typical_; }

  /// Requires `a <= b`, now or at run time. `what` is the error message.
  void require_at_most(const Expr& a, const Expr& b, std::string_view what);
  /// Returns the simpler of the two.
  Expr require_equal(const Expr& a, const Expr& b, std::string_view what);

  /// Says that the sizes so far are those of the model's inputs.
  void mark_input_sizes() { input_sizes_ = size_count(); }
  /// Whether a condition on `size` can be tested before a run, so that the engine can choose a plan by it.
  bool is_known_before_run(const Expr& size) const;
  /// Requires `condition >= 0` of the input sizes before the run, even from within a subgraph. Shapes that fail it then
  /// get another plan.
  void assume(const Expr& condition, std::string message);
  /// Assumes that the sizes have their typical values, and returns those. Nothing if one comes from data.
  std::optional<Shape> assume_typical(const Dims& sizes, std::string_view what);

  /// For a random draw that states no seed.
  uint64_t next_seed() { return ++seeds_; }

  /// For each dimension that is the broadcast of others, those others.
  std::map<Expr, std::set<Expr, FormLess>, FormLess>& broadcast_dims() { return broadcast_dims_; }

  /// Those of the model's own graph, by the id of their result.
  std::map<int, CacheWrite>& cache_writes() { return cache_writes_; }

 private:
  Array array_in(GraphFrame& frame, Value value);
  Value local_to(GraphFrame& frame, const Array& array);
  Expr read_unknown(const Unknown& element, SizeKind kind);
  /// Each scalar is read only once: afterwards the partial evaluator knows it as that size.
  Expr read_size(const Array& scalar, Range range, int64_t typical);

  GraphFrame outermost_;
  GraphFrame* innermost_ = &outermost_;
  Sizes typical_;
  int input_sizes_ = 0;
  std::map<int, Array> read_from_;  ///< By the id of the size.
  uint64_t seeds_ = 0;
  std::map<int, CacheWrite> cache_writes_;
  std::map<Expr, std::set<Expr, FormLess>, FormLess> broadcast_dims_;
};

}  // namespace ingot::frontend
