#include "import/array/emitter.h"

#include <algorithm>

#include "base/text.h"
#include "import/array/coded.h"

namespace ingot::frontend {
namespace {

/// The value assumed for a data-dependent count when tuning.
constexpr int64_t typical_count = 100;

std::optional<Dims> whole_elements(const std::vector<SymbolicElement>& elements) {
  Dims values;
  for (const SymbolicElement& element : elements) {
    const auto value = as_expr(element);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

Value emit_integers(Builder& builder, const Dims& values) {
  const auto count = static_cast<int64_t>(values.size());
  if (const auto numbers = static_shape(values)) return builder.constant(Tensor::from({count}, *numbers));
  Values parts;
  for (const Expr& value : values) parts.push_back(builder.iota({DataType::int64, {1}}, value));
  return count == 1 ? parts[0] : builder.concat(parts, 0);
}

Value emit_constant(Builder& builder, const Tensor& tensor) {
  const int64_t count = tensor.element_count();
  bool uniform = count > 1 && count <= PartialEvaluator::most_elements;
  for (int64_t i = 1; uniform && i < count; ++i) uniform = element_at(tensor, i) == element_at(tensor, 0);
  if (!uniform) return builder.constant(tensor);
  return builder.full({tensor.type(), to_dims(tensor.shape())}, element_at(tensor, 0));
}

/// Emits a small `value` of any graph as a constant or as size expressions, if partial evaluation knows its elements.
std::optional<Value> emit_known(Builder& builder, PartialEvaluator& evaluator, Value value) {
  if (const auto tensor = evaluator.constant(value)) return emit_constant(builder, *tensor);
  const auto values = whole_elements(evaluator.elements(value));
  if (!values) return std::nullopt;
  return builder.cast(builder.reshape(emit_integers(builder, *values), value.shape()), value.element());
}

bool could_be_specialized_on(Value input) {
  return PartialEvaluator::is_small(input.shape()) || (input.rank() == 1 && !input.shape()[0].is_constant());
}

}  // namespace

Value Array::value() const {
  return emitter_->local(*this);
}

Array Array::as_model_type(DataType type) const {
  Array same = *this;
  same.coded_type_ = is_coded(type) ? std::optional(type) : std::nullopt;
  return same;
}

void Emitter::within(GraphFrame& nested, const std::function<void()>& work) {
  struct Return {
    GraphFrame*& innermost;
    GraphFrame* outer;
    ~Return() { innermost = outer; }
  } const on_exit{innermost_, innermost_};
  nested.parent = innermost_;
  nested.builder.set_origin(builder().origin());
  innermost_ = &nested;
  work();
}

Array Emitter::array_in(GraphFrame& frame, Value value) {
  Array array;
  array.emitter_ = this;
  array.frame_ = &frame;
  array.value_ = value;
  return array;
}

Array Emitter::wrap(Value value) {
  return array_in(*innermost_, value);
}

Value Emitter::local_to(GraphFrame& frame, const Array& array) {
  if (array.frame_ == &frame) return array.value_;
  ensure(frame.parent != nullptr, "an array is used only within its own graph");
  const Value outer = local_to(*frame.parent, array);
  Value& counterpart = frame.counterparts[outer.id()];
  if (counterpart) return counterpart;
  if (const auto* constant = outer.as<op::Constant>()) return counterpart = frame.builder.constant(constant->value);
  if (PartialEvaluator::is_small(outer.shape())) {
    if (const auto known = emit_known(frame.builder, frame.parent->evaluator, outer)) return counterpart = *known;
  }
  frame.captured.push_back(array_in(*frame.parent, outer));
  return counterpart = frame.builder.input(fmt::format("outer{}", frame.captured.size() - 1), outer.type());
}

Array Emitter::constant(Tensor value) {
  if (is_coded(value.type())) return decoded_constant(*this, value);
  return wrap(builder().constant(std::move(value)));
}

Array Emitter::full(DataType type, const Dims& shape, Scalar value) {
  return wrap(builder().full({holding_type(type), shape}, value.as(type))).as_model_type(type);
}

Array Emitter::iota(const Dims& shape, const Expr& value) {
  if (const auto number = value.constant()) return full(DataType::int64, shape, *number);
  return wrap(builder().iota({DataType::int64, shape}, value));
}

Array Emitter::arange(const Expr& count) {
  return iota({count}, Expr::index(0, count));
}

Array Emitter::integers(const Dims& values) {
  return wrap(emit_integers(builder(), values));
}

std::optional<Tensor> Emitter::find_constant(const Array& x) {
  return x.frame_->evaluator.constant(x.value_);
}

std::vector<SymbolicElement> Emitter::elements(const Array& x) {
  return PartialEvaluator::is_small(x.shape()) ? frame().evaluator.elements(local(x)) : std::vector<SymbolicElement>();
}

std::optional<Dims> Emitter::find_integers(const Array& x) {
  if (!PartialEvaluator::is_small(x.shape())) return std::nullopt;
  return whole_elements(x.frame_->evaluator.elements(x.value_));
}

std::optional<bool> Emitter::find_truth(const Array& condition) {
  const auto value = find_integers(condition);
  if (value && value->front().is_constant()) return value->front() != 0;
  for (GraphFrame* frame = innermost_; frame != nullptr; frame = frame->parent) {
    if (!frame->condition) continue;
    if (frame->condition.value_ == condition.value_ || (value && find_integers(frame->condition) == value)) {
      return frame->truth;
    }
  }
  return std::nullopt;
}

Array Emitter::simplified(const Array& x) {
  if (x.frame_ != innermost_ || !PartialEvaluator::is_small(x.shape()) || x.value_.as<op::Constant>()) return x;
  const auto known = emit_known(builder(), frame().evaluator, x.value_);
  return known ? wrap(*known).as_model_type(x.model_type()) : x;
}

void Emitter::specialize_on(const Array& x) {
  std::set<std::string> names;
  std::set<const Node*> seen;
  for (Arrays pending = {x}; !pending.empty();) {
    const Array next = pending.back();
    pending.pop_back();
    const Node& node = next.value_.node();
    if (!seen.insert(&node).second || find_constant(next)) continue;
    for (const Value input : node.inputs) pending.push_back(array_in(*next.frame_, input));
    if (const auto* iota = next.value_.as<op::Iota>()) {
      for_each_variable(iota->value, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::size && read_from_.contains(atom.id)) pending.push_back(read_from_.at(atom.id));
      });
    }
    const auto* input = next.value_.as<op::Input>();
    if (input == nullptr) continue;
    if (next.frame_ == &outermost_) {
      if (!could_be_specialized_on(next.value_)) return;
      names.insert(input->name);
      continue;
    }
    const Arrays& captured = next.frame_->captured;
    const auto outer = std::ranges::find_if(
        captured, [&](const Array& each) { return next.frame_->counterparts.at(each.value_.id()) == next.value_; });
    if (outer == captured.end()) return;
    pending.push_back(*outer);
  }
  if (!names.empty()) throw InputsNeeded{{names.begin(), names.end()}};
}

Tensor Emitter::need_constant(const Array& x, std::string_view what) {
  if (auto tensor = find_constant(x)) return *std::move(tensor);
  specialize_on(x);
  const auto sizes = find_integers(x);
  if (const auto values = sizes ? assume_typical(*sizes, what) : std::nullopt) {
    Tensor tensor(x.type(), evaluate(x.shape(), typical_));
    for (int64_t i = 0; i < std::ssize(*values); ++i) set_element(tensor, i, (*values)[i]);
    return tensor;
  }
  fail(Code::unsupported, Remedy{"make it a constant, or fix the model's input shapes"},
       "{} decides the graph's structure, but is computed at run time", what);
}

Expr Emitter::read_unknown(const Unknown& element, SizeKind kind) {
  const Array scalar = cast(pick(flattened(wrap(element.tensor)), 0, element.offset), DataType::int64);
  if (kind == SizeKind::count) return read_size(scalar, any_size, 1);
  return read_size(clamp(scalar, -any_size.max, any_size.max), {-any_size.max, any_size.max}, 1);
}

Expr Emitter::read_size(const Array& scalar, Range range, int64_t typical) {
  if (const auto known = find_integers(scalar)) return known->front();
  Expr size = new_size(range, typical);
  builder().read_size(scalar.value(), size);
  read_from_[size.as_atom()->id] = scalar;
  const SymbolicElement read = elements(scalar).front();
  if (const auto* unknown = std::get_if<Unknown>(&read)) frame().evaluator.learn(*unknown, size);
  return size;
}

Dims Emitter::read_integers(const Array& x, SizeKind kind) {
  if (!static_shape(x.shape())) {
    constexpr std::string_view what = "the length of a list of sizes";
    specialize_on(x);
    const auto shape = assume_typical(x.shape(), what);
    return read_integers(shape ? conformed(x, to_dims(*shape), what) : constant(need_constant(x, what)), kind);
  }
  if (!PartialEvaluator::is_small(x.shape()) && !find_constant(x)) need_constant(x, "a long list of sizes");
  const Value list = (is_float(x.type()) ? cast(x, DataType::int64) : x).value();
  Dims values;
  for (const SymbolicElement& element : frame().evaluator.elements(list)) {
    const auto* unknown = std::get_if<Unknown>(&element);
    values.push_back(unknown != nullptr ? read_unknown(*unknown, kind) : *as_expr(element));
    if (kind == SizeKind::count) require_at_most(0, values.back(), "a size is negative");
  }
  return values;
}

Expr Emitter::read_integer(const Array& x, SizeKind kind) {
  return read_integers(sole_element(x), kind)[0];
}

Expr Emitter::read_count(const Array& scalar, const Expr& most) {
  const Range range = {0, std::clamp<int64_t>(most.range().max, 0, any_size.max)};
  return read_size(scalar, range, std::min(evaluate(most, typical_), typical_count));
}

Expr Emitter::new_size(std::string name, Range range, int64_t typical) {
  if (range.min == range.max) return range.min;
  const int id = size_count();
  typical_.set(id, std::clamp(typical, range.min, range.max));
  return Expr::size(id, std::move(name), range);
}

Expr Emitter::new_size(Range range, int64_t typical) {
  range.max = std::max(range.max, range.min + 1);  // A node that defines a size needs a variable.
  return new_size(fmt::format("n{}", size_count()), range, typical);
}

void Emitter::require_at_most(const Expr& a, const Expr& b, std::string_view what) {
  if (proves_at_most(a, b)) return;
  if (proves_less(b, a)) fail_validation("{} ({} > {})", what, to_string(a), to_string(b));
  builder().require(b - a, fmt::format("{} ({{}} > {{}})", what), {a, b});
}

bool Emitter::is_known_before_run(const Expr& size) const {
  bool is_known = true;
  for_each_variable(size, [&](const Atom& each) { is_known = is_known && each.id < input_sizes_; });
  return is_known;
}

std::optional<Shape> Emitter::assume_typical(const Dims& sizes, std::string_view what) {
  if (!std::ranges::all_of(sizes, [&](const Expr& size) { return is_known_before_run(size); })) return std::nullopt;
  Shape values = evaluate(sizes, typical_);
  for (size_t i = 0; i < sizes.size(); ++i) {
    assume(is_equal(sizes[i], values[i]) - 1,
           fmt::format("these shapes change {}, which decides the graph's structure", what));
  }
  return values;
}

void Emitter::assume(const Expr& condition, std::string message) {
  Builder& outermost = outermost_.builder;
  const Origin own = outermost.origin();
  outermost.set_origin(builder().origin());
  outermost.require(condition, std::move(message));
  outermost.set_origin(own);
}

Expr Emitter::require_equal(const Expr& a, const Expr& b, std::string_view what) {
  if (a == b) return a;
  if (proves_less(a, b) || proves_less(b, a)) fail_validation("{}", what);
  return builder().require_equal(a, b, fmt::format("{}: {{}} and {{}}", what));
}

}  // namespace ingot::frontend
