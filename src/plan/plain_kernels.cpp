#include "plan/plain_kernels.h"

#include "base/data_type.h"
#include "base/error.h"
#include "kernel/body.h"

namespace ingot {
namespace {

using kernel::Register;

Expr offset_within(const View& view, const Position& position) {
  Expr offset;
  for (size_t axis = 0; axis < position.size(); ++axis) offset = offset + position[axis] * view.strides[axis];
  return offset;
}

/// Writes a kernel with one row for each element of the step's result.
class PlainKernelWriter {
 public:
  explicit PlainKernelWriter(const Step& step)
      : step_(step), result_(step.outputs[0]), row_(identity_position(result_.shape)) {}

  Register matmul_sum() {
    const Expr k = add_columns({step_.inputs[0].shape[2]})[0];
    const Register a = load(0, {row_[0], row_[1], k});
    return sum_of_products(a, load(1, {row_[0], k, row_[2]}));
  }

  Register conv_sum(const op::Conv& conv) {
    const Dims& x_shape = step_.inputs[0].shape;
    const Dims& w_shape = step_.inputs[1].shape;
    Position tap = add_columns({w_shape.begin() + 1, w_shape.end()});

    Position source = {row_[0]};
    std::vector<Expr> guards;
    for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
      const Expr reach = tap[axis] * conv.dilations[axis] - conv.pads_begin[axis];
      if (conv.transposed) {
        source.push_back(floor_div(row_[axis + 1] - reach, conv.strides[axis]));
        guards.push_back(-mod(row_[axis + 1] - reach, conv.strides[axis]));
      } else {
        source.push_back(row_[axis + 1] * conv.strides[axis] + reach);
      }
      guards.push_back(source.back());
      guards.push_back(x_shape[axis + 1] - 1 - source.back());
    }
    std::erase_if(guards, proves_non_negative);
    const Expr group = conv.groups == 1 ? 0 : floor_div(row_.back(), floor_div(w_shape[0], conv.groups));
    source.push_back(group * w_shape.back() + tap.back());

    tap.insert(tap.begin(), row_.back());
    const Register x = load(0, source, guards);
    return sum_of_products(x, load(1, tap));
  }

  Register result_so_far() {
    return body_.add(
        {kernel::Load{static_cast<int>(step_.inputs.size()), offset_within(result_, row_)}, result_.element});
  }

  kernel::Kernel finish(Register value, const Epilogue& epilogue) {
    const auto add_residual = [&] { value = body_.apply(Function::add, {value, residual()}); };
    if (epilogue.quantized) {
      value = body_.apply(Function::mul, {cast(value, DataType::float32), load(Epilogue::scales_input, {row_.back()})});
    }
    if (epilogue.has_bias) value = body_.apply(Function::add, {value, load(Epilogue::bias_input, {row_.back()})});
    if (epilogue.residual == Epilogue::Residual::before_activation) add_residual();
    value = body_.activate(epilogue.activation, value);
    if (epilogue.residual == Epilogue::Residual::after_activation) add_residual();
    if (epilogue.quantized) value = requantized(value);
    if (checks_overflow(step_)) {
      value = body_.add({kernel::Apply{Function::cast, {value}, true}, result_.element});
    } else {
      value = cast(value, result_.element);
    }
    body_.add({kernel::Store{0, offset_within(result_, row_), value}, result_.element});
    return kernel::simplify({result_.shape, columns_, body_.finish()});
  }

 private:
  Position add_columns(Dims extents) {
    columns_ = std::move(extents);
    return identity_position(columns_, static_cast<int>(row_.size()));
  }

  Register load(int input, const Position& position, std::vector<Expr> guards = {}) {
    const View& view = step_.inputs[input];
    return body_.add({kernel::Load{input, offset_within(view, position), std::move(guards)}, view.element});
  }

  Register cast(Register value, DataType type) {
    return body_[value].type == type ? value : body_.add({kernel::Apply{Function::cast, {value}}, type});
  }

  Register quant_param(Epilogue::QuantParam number) { return load(Epilogue::quant_params_input, {int{number}}); }

  Register residual() {
    const Register stored = load(epilogue_of(step_).residual_input(), row_);
    if (!epilogue_of(step_).quantized) return stored;
    const Register steps =
        body_.apply(Function::sub, {cast(stored, DataType::float32), quant_param(Epilogue::residual_zero)});
    return body_.apply(Function::mul, {steps, quant_param(Epilogue::residual_scale)});
  }

  Register requantized(Register value) {
    const DataType type = result_.element;
    value = body_.apply(Function::div, {value, quant_param(Epilogue::result_scale)});
    if (is_integer(type)) value = body_.apply(Function::round, {value});
    value = body_.apply(Function::add, {value, quant_param(Epilogue::result_zero)});
    if (is_integer(type)) {
      value = body_.apply(Function::max, {value, body_.literal(lowest_of(type), DataType::float32)});
      value = body_.apply(Function::min, {value, body_.literal(highest_of(type), DataType::float32)});
    }
    return value;
  }

  Register sum_of_products(Register a, Register b) {
    DataType type = result_.element;
    if (epilogue_of(step_).quantized) type = is_integer(body_[a].type) ? DataType::int32 : DataType::float32;
    if (product(columns_) == Expr(0)) {
      columns_.clear();
      return body_.literal(0, type);
    }
    a = cast(a, type);
    const Register term = body_.apply(Function::mul, {a, cast(b, type)});
    return product(columns_) == Expr(1) ? term : body_.add({kernel::Fold{Reduction::sum, term}, type});
  }

  const Step& step_;
  const View& result_;
  Position row_;
  Dims columns_;
  kernel::Body body_;
};

}  // namespace

kernel::Kernel contraction_kernel(const Step& step) {
  PlainKernelWriter writer(step);
  const Epilogue& epilogue = epilogue_of(step);
  const auto* conv = std::get_if<op::Conv>(&step.work);
  return writer.finish(conv != nullptr ? writer.conv_sum(*conv) : writer.matmul_sum(), epilogue);
}

kernel::Kernel epilogue_kernel(const Step& step, const Epilogue& rest) {
  PlainKernelWriter writer(step);
  return writer.finish(writer.result_so_far(), rest);
}

}  // namespace ingot
