#include "kernel/body.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/walk.h"

namespace ingot::kernel {

void rename_operands(Instruction& instruction, const std::vector<Register>& renamed) {
  for_each_register(instruction, [&](Register& operand) { operand = renamed[operand]; });
  for_each_expression(instruction, [&](Expr& e) {
    e = substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind != Atom::Kind::datum) return std::nullopt;
      return Expr::datum(renamed[atom.id], atom.right);
    });
  });
}

Register Body::add(Instruction instruction) {
  const auto r = static_cast<Register>(std::ranges::find(instructions_, instruction) - instructions_.begin());
  if (r == instructions_.size()) instructions_.push_back(std::move(instruction));
  return r;
}

Register Body::literal(Scalar value, DataType type) {
  return add({Literal{value.as(is_short_float(type) ? DataType::float32 : type)}, type});
}

Register Body::apply(Function function, std::vector<Register> arguments) {
  const bool compares = function == Function::equal || function == Function::less || function == Function::less_equal;
  const DataType type = compares ? DataType::boolean : instructions_[arguments.back()].type;
  return add({Apply{function, std::move(arguments)}, type});
}

Register Body::choose(std::vector<Expr> conditions, Register then, Register otherwise) {
  if (conditions.empty() || then == otherwise) return then;

  // A load that these conditions guard gives zero by itself, and so does a cast of it.
  const auto* cast = std::get_if<Apply>(&instructions_[then].what);
  const Register source = cast != nullptr && cast->function == Function::cast ? cast->arguments[0] : then;
  const auto* load = std::get_if<Load>(&instructions_[source].what);
  const auto* fill = std::get_if<Literal>(&instructions_[otherwise].what);
  if (load != nullptr && fill != nullptr && fill->value == Scalar(0).as(instructions_[otherwise].type) &&
      std::ranges::all_of(conditions, [&](const Expr& e) { return std::ranges::count(load->guards, e) > 0; })) {
    return then;
  }
  return apply(Function::select, {add({Test{std::move(conditions)}, DataType::boolean}), then, otherwise});
}

Register Body::activate(const Activation& activation, Register x) {
  const auto number = [&](double value) { return literal(value, instructions_[x].type); };
  const auto clip = [&](Register value, double low, double high) {
    const Register raised = apply(Function::max, {value, number(low)});
    return apply(Function::min, {raised, number(high)});
  };
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::none: return x;
    case Kind::relu: return apply(Function::relu, {x});
    case Kind::sigmoid: return apply(Function::sigmoid, {x});
    case Kind::tanh: return apply(Function::tanh, {x});
    case Kind::gelu: return apply(Function::gelu, {x});
    case Kind::gelu_tanh: return apply(Function::gelu_tanh, {x});
    case Kind::clip: return clip(x, activation.alpha, activation.beta);
    case Kind::silu: return apply(Function::mul, {x, apply(Function::sigmoid, {x})});
    case Kind::leaky_relu: {
      const Register is_negative = apply(Function::less, {x, number(0)});
      return apply(Function::select, {is_negative, apply(Function::mul, {x, number(activation.alpha)}), x});
    }
    case Kind::hard_swish: {
      const Register ramp = apply(Function::add, {apply(Function::mul, {x, number(1.0 / 6)}), number(0.5)});
      return apply(Function::mul, {x, clip(ramp, 0, 1)});
    }
  }
  fail(Code::internal, "{} is not an activation", static_cast<int>(activation.kind));
}

}  // namespace ingot::kernel
