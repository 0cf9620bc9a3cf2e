#include "support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/text.h"
#include "expr/sizes.h"
#include "support/graph_maker.h"
#include "support/tensors.h"

namespace ingot::test {

Graph GraphMaker::make() {
  if (options_.dynamic && !one_in(3)) input_sizes_ = {Expr::size(0, "n", {1, any_size.max}), Expr::size(1, "m")};
  if (options_.other_types && one_in(4)) float_type_ = one_in(3) ? DataType::float64 : DataType::float16;
  if (float_type_ == DataType::float16) tolerance_ = 2e-2;

  Dims shape;
  for (int64_t rank = one_in(20) ? 0 : between(1, 4); rank > 0; --rank) {
    shape.insert(shape.begin(), random_extent());
    if (most_elements_in(shape) > options_.most_elements) shape[0] = 1;
  }
  items_.push_back({builder_.input(fmt::format("x{}", input_count_++), {float_type_, shape}), 1, true});

  std::vector<bool> is_continued;
  for (int tries = 0; items_.size() <= options_.operations && tries < 8 * options_.operations; ++tries) {
    const int64_t newest = std::ssize(items_) - 1;
    const int64_t chosen = one_in(4) ? between(std::max<int64_t>(newest - 8, 0), newest) : newest;
    const Item x = items_[chosen];
    const Item result = any_operation(x);
    if (result.value == x.value || result.value.rank() > 6) continue;
    if (most_elements_in(result.shape()) > options_.most_elements) continue;
    items_.push_back(moderated(result));
    is_continued.resize(items_.size());
    is_continued[chosen] = true;
  }

  is_continued.resize(items_.size());
  int output_count = 0;
  for (size_t i = 0; i < items_.size(); ++i) {
    Value value = items_[i].value;
    if (is_continued[i] && !one_in(12)) continue;
    if (options_.other_types && items_[i].is_exact && one_in(8)) value = builder_.cast(value, DataType::bfloat16);
    do {
      builder_.output(fmt::format("y{}", output_count++), value);
    } while (one_in(20));
  }
  return builder_.finish();
}

GraphMaker::Item GraphMaker::any_operation(const Item& x) {
  using Operation = Item (GraphMaker::*)(const Item&);
  using Self = GraphMaker;
  std::vector<Operation> operations = {&Self::unary,  &Self::unary,   &Self::binary, &Self::binary,    &Self::binary,
                                       &Self::choice, &Self::reshape, &Self::repeat, &Self::conversion};
  if (x.value.rank() > 0) {
    operations.insert(operations.end(), {&Self::reduction, &Self::statistic, &Self::softmax, &Self::normalization,
                                         &Self::transpose, &Self::transpose, &Self::reshape, &Self::slice, &Self::pad,
                                         &Self::roll, &Self::concat, &Self::gather, &Self::pool});
    if (options_.heavy)
      operations.insert(operations.end(), {&Self::matmul, &Self::matmul, &Self::conv, &Self::attention});
    if (options_.handwritten) operations.push_back(&Self::handwritten);
    if (options_.control_flow) operations.push_back(&Self::control_flow);
  }
  return (this->*operations[between(0, std::ssize(operations) - 1)])(x);
}

Axes GraphMaker::some_axes(const Item& x) {
  Axes axes = one_in(2) ? Axes{x.value.rank() - 1} : shuffled_axes(x.value.rank());
  axes.resize(between(1, std::ssize(axes)));
  std::ranges::sort(axes);
  return axes;
}

Axes GraphMaker::shuffled_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (int axis = 1; axis < rank; ++axis) std::swap(axes[axis], axes[between(0, axis)]);
  return axes;
}

Expr GraphMaker::random_extent() {
  if (!input_sizes_.empty() && one_in(3)) return input_sizes_[between(0, 1)];
  return one_in(60) ? 0 : between(1, options_.longest_axis);
}

int64_t GraphMaker::most_elements_in(const Dims& shape) {
  const auto at_its_largest = [](const Atom& size) { return Expr(std::min(size.range.max, largest_random_size)); };
  int64_t count = 1;
  for (const Expr& extent : shape) count *= std::max<int64_t>(substitute(extent, at_its_largest).offset(), 1);
  return count;
}

GraphMaker::Item GraphMaker::fresh(const Type& type, bool may_repeat) {
  const bool is_constant = one_in(2) && (may_repeat || static_shape(type.shape));
  Dims shape = type.shape;
  for (Expr& extent : shape) {
    const bool is_possible = extent.is_constant() || (!is_constant && std::ranges::count(input_sizes_, extent) > 0);
    if (!is_possible || (may_repeat && one_in(3))) extent = 1;
  }
  const Value value = is_constant ? builder_.constant(random_tensor(type.element, *static_shape(shape), random_()))
                                  : builder_.input(fmt::format("x{}", input_count_++), {type.element, shape});
  return {builder_.broadcast(value, type.shape), 1, true};
}

GraphMaker::Item GraphMaker::partner(const Type& type) {
  const int64_t oldest = std::max<int64_t>(std::ssize(items_) - 16, 0);
  for (int64_t i = std::ssize(items_) - between(1, 3); i >= oldest; --i) {
    if (items_[i].value.type() == type && !one_in(3)) return items_[i];
  }
  return fresh(type);
}

Value GraphMaker::subscripts(const Dims& shape, const Expr& extent) {
  const Type type = {DataType::int64, shape};
  const Value raw = partner(type).value;
  return builder_.map(Function::mod, {raw, builder_.iota(type, extent)});
}

GraphMaker::Item GraphMaker::as_float(const Item& x) {
  if (is_float(x.value.element())) return x;
  const Value small =
      x.value.element() == DataType::boolean ? x.value : builder_.map(Function::mod, {x.value, number(x, 4)});
  return {builder_.cast(small, float_type_), 3, true};
}

GraphMaker::Item GraphMaker::moderated(const Item& x) {
  if (!is_float(x.value.element()) || x.bound <= 4) return x;
  const double scale = std::exp2(-std::floor(std::log2(x.bound / 2)));
  return {builder_.map(Function::mul, {x.value, number(x, scale)}), x.bound * scale};
}

GraphMaker::Item GraphMaker::with_rank(const Item& x, int rank) {
  Dims shape = x.shape();
  while (shape.size() < rank) shape.insert(shape.begin(), 1);
  while (shape.size() > rank) {
    shape[1] = shape[0] * shape[1];
    shape.erase(shape.begin());
  }
  return x.moved(builder_.reshape(x.value, shape));
}

RandomGraph random_graph(uint64_t seed, const RandomGraphOptions& options) {
  GraphMaker maker(seed, options);
  Graph graph = maker.make();
  std::vector<Tensor> inputs = random_inputs(graph, seed);
  return {std::move(graph), std::move(inputs), maker.tolerance()};
}

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed) {
  std::mt19937_64 random(~seed);
  Sizes sizes;
  sizes.set(0, 1 + static_cast<int64_t>(random() % largest_random_size));
  sizes.set(1, random() % 8 == 0 ? 0 : 1 + static_cast<int64_t>(random() % largest_random_size));
  std::vector<Tensor> inputs;
  for (const Value input : graph.inputs()) {
    inputs.push_back(random_tensor(input.element(), evaluate(input.shape(), sizes), random()));
  }
  return inputs;
}

void for_each_seed(uint64_t count, const std::function<void(uint64_t)>& test) {
  const std::vector<std::string> range = split(environment("INGOT_TEST_SEEDS"), ':');
  const uint64_t first = range.size() == 2 ? std::stoull(range[0]) : 1;
  const uint64_t last = range.size() == 2 ? std::stoull(range[1]) : count;
  for (uint64_t seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    EXPECT_NO_THROW(test(seed));
  }
}

testing::AssertionResult outputs_agree(std::span<const Tensor> got, std::span<const Tensor> want, double tolerance) {
  if (got.size() != want.size()) return testing::AssertionFailure() << got.size() << " outputs, not " << want.size();
  for (size_t k = 0; k < want.size(); ++k) {
    const auto with_a_one = [](const Tensor& tensor) {
      Tensor longer(tensor.type(), {tensor.element_count() + 1});
      for (int64_t i = 0; i < tensor.element_count(); ++i) set_element(longer, i, element_at(tensor, i));
      set_element(longer, tensor.element_count(), 1);
      return longer;
    };
    const bool is_comparable = got[k].shape() == want[k].shape();
    auto result =
        is_comparable ? close_to(with_a_one(got[k]), with_a_one(want[k]), tolerance) : close_to(got[k], want[k]);
    if (!result) return result << ", in output " << k;
  }
  return testing::AssertionSuccess();
}

}  // namespace ingot::test
