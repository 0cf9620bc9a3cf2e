// What the functions of layers share: constants, conversions and axes.

#include <algorithm>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/shape.h"
#include "base/text.h"
#include "compat/core/network/writer.h"

namespace ingot::compat {

Name Writer::constant(const Tensor& value, const std::string& stem) {
  return main_->model.graph.initializers.emplace_back(onnx::Initializer{unique(stem), value}).name;
}

Name Writer::scalar(double value, DataType type) {
  Name exact = is_float(type) ? constant(Tensor::from<float>({}, {static_cast<float>(value)}))
                              : constant(Tensor::from<int64_t>({}, {static_cast<int64_t>(value)}));
  if (type == DataType::float32 || type == DataType::int64) return exact;
  return (*this)("Cast", {exact}, {{"to", static_cast<int64_t>(type)}});
}

Name Writer::weights(const char* key, nv::WeightsRole role, const Shape& shape) {
  const auto& given = layer_->setting<nv::Weights>(key);
  if (given.count != element_count(shape) || (given.values == nullptr && given.count > 0)) {
    refuse(fmt::format("its {} has {} values, and {} takes {}", key, given.values != nullptr ? given.count : 0,
                       shape_text(shape), element_count(shape)),
           "check the weights, and the dimensions of the layer's input");
  }
  const DataType type = from_nv(given.type);
  // An engine shares its source's weights, and the program may free them once it is built.
  const size_t bytes = byte_count(type, shape);
  const Bytes held =
      target ? Bytes::copy_of(given.values, bytes) : Bytes({std::shared_ptr<void>(), given.values}, bytes);
  const auto named = network.weight_names.find(given.values);
  const std::string name = named != network.weight_names.end() ? named->second : layer_->name() + " " + key;
  const Name value = constant(held.to_tensor(type, shape), name);
  weights_entries.push_back({layer_->name(), role, name, value});
  return cast(value, network.working_type(type));
}

int64_t Writer::size(const Name& value, int64_t axis) {
  const Type found = type(value);
  if (axis < 0 || axis >= std::ssize(found.shape)) {
    refuse(fmt::format("{} is {}, which has too few axes", quote(value), to_string(found)), "reshape it");
  }
  if (const std::optional<int64_t> fixed = found.shape[axis].constant()) return *fixed;
  refuse(fmt::format("{} is {}, and this layer needs a fixed size on axis {}", quote(value), to_string(found), axis),
         "fix it in the network's inputs");
}

std::optional<Shape> Writer::known(const Name& value) {
  const std::optional<Tensor> found = frame_->graph->constant(cast(value, DataType::int64));
  if (!found) return std::nullopt;
  return Shape(found->data<int64_t>(), found->data<int64_t>() + found->element_count());
}

Name Writer::cast(const Name& value, DataType to) {
  return element(value) == to ? value : (*this)("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

Name Writer::transposed(const Name& value, const Shape& order) {
  return order == axes_from(0, std::ssize(order)) ? value : (*this)("Transpose", {value}, {{"perm", order}});
}

Name Writer::sizes(const Name& value, int64_t first, int64_t end) {
  return (*this)("Shape", {value}, {{"start", first}, {"end", end}});
}

Name Writer::vector_input(size_t at) {
  const Name given = input(at);
  if (!is_integer(element(given))) refuse(fmt::format("its input {} is not of integers", at), "cast it");
  const Name wide = cast(given, DataType::int64);
  return rank(wide) == 1 ? wide : reshaped(wide, {-1});
}

Names Writer::unified(Names operands) {
  DataType widest = element(operands.front());
  for (const Name& operand : operands) {
    const DataType own = element(operand);
    const bool is_weak = !network.is_strongly_typed && own != DataType::boolean && widest != DataType::boolean;
    if (own != widest && !is_weak) {
      refuse(fmt::format("its inputs are {} and {}", to_string(widest), to_string(own)), "cast them to one type");
    }
    if (std::pair(is_float(own), size_of(own)) > std::pair(is_float(widest), size_of(widest))) widest = own;
  }
  for (Name& operand : operands) operand = cast(operand, widest);
  return operands;
}

Name Writer::with_whole_batch(const Name& value) {
  if (batch_axes() == 0 || network.inputs.empty() || !type(value).shape[0].is_constant()) return value;
  Names parts = {sizes(value_of(*network.inputs.front()), 0, 1)};
  if (rank(value) > 1) parts.push_back(integers(Shape(rank(value) - 1, 1)));
  return (*this)("Expand", {value, (*this)("Concat", parts, {{"axis", int64_t{0}}})});
}

int64_t Writer::axis(int64_t given, const Name& value) {
  const int64_t own_rank = rank(value) - batch_axes();
  if (given < -own_rank || given >= own_rank) {
    refuse(fmt::format("{} has {} axes, and no axis {}", quote(value), own_rank, given), "check its dimensions");
  }
  return (given < 0 ? given + own_rank : given) + batch_axes();
}

Shape Writer::axes_of_mask(int64_t mask, const Name& value) {
  Shape axes;
  for (int64_t bit = 0; bit < 32; ++bit) {
    if ((mask >> bit & 1) != 0) axes.push_back(axis(bit, value));
  }
  if (axes.empty()) refuse("its mask of axes is 0", "set a bit for each axis");
  return axes;
}

}  // namespace ingot::compat
