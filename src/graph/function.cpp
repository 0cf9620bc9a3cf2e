#include "graph/function.h"

#include <iterator>

#include "base/data_type.h"
#include "graph/domain.h"

namespace ingot {
namespace {

enum class Domain { any, number, real, bits, integer };
enum class Cost { cheap, costly };

struct FunctionFacts {
  Function function;
  std::string_view name;
  int arity;
  Domain domain;
  Cost cost;
};

constexpr FunctionFacts function_facts[] = {
    {Function::neg, "neg", 1, Domain::number, Cost::cheap},
    {Function::abs, "abs", 1, Domain::number, Cost::cheap},
    {Function::sign, "sign", 1, Domain::number, Cost::cheap},
    {Function::relu, "relu", 1, Domain::number, Cost::cheap},
    {Function::add, "add", 2, Domain::number, Cost::cheap},
    {Function::sub, "sub", 2, Domain::number, Cost::cheap},
    {Function::mul, "mul", 2, Domain::number, Cost::cheap},
    {Function::div, "div", 2, Domain::number, Cost::costly},
    {Function::mod, "mod", 2, Domain::number, Cost::costly},
    {Function::fmod, "fmod", 2, Domain::number, Cost::costly},
    {Function::pow, "pow", 2, Domain::number, Cost::costly},
    {Function::min, "min", 2, Domain::any, Cost::cheap},
    {Function::max, "max", 2, Domain::any, Cost::cheap},
    {Function::floor, "floor", 1, Domain::real, Cost::cheap},
    {Function::ceil, "ceil", 1, Domain::real, Cost::cheap},
    {Function::round, "round", 1, Domain::real, Cost::cheap},
    {Function::sqrt, "sqrt", 1, Domain::real, Cost::costly},
    {Function::rsqrt, "rsqrt", 1, Domain::real, Cost::costly},
    {Function::exp, "exp", 1, Domain::real, Cost::costly},
    {Function::expm1, "expm1", 1, Domain::real, Cost::costly},
    {Function::log, "log", 1, Domain::real, Cost::costly},
    {Function::log1p, "log1p", 1, Domain::real, Cost::costly},
    {Function::sin, "sin", 1, Domain::real, Cost::costly},
    {Function::cos, "cos", 1, Domain::real, Cost::costly},
    {Function::tan, "tan", 1, Domain::real, Cost::costly},
    {Function::asin, "asin", 1, Domain::real, Cost::costly},
    {Function::acos, "acos", 1, Domain::real, Cost::costly},
    {Function::atan, "atan", 1, Domain::real, Cost::costly},
    {Function::sinh, "sinh", 1, Domain::real, Cost::costly},
    {Function::cosh, "cosh", 1, Domain::real, Cost::costly},
    {Function::tanh, "tanh", 1, Domain::real, Cost::costly},
    {Function::asinh, "asinh", 1, Domain::real, Cost::costly},
    {Function::acosh, "acosh", 1, Domain::real, Cost::costly},
    {Function::atanh, "atanh", 1, Domain::real, Cost::costly},
    {Function::erf, "erf", 1, Domain::real, Cost::costly},
    {Function::sigmoid, "sigmoid", 1, Domain::real, Cost::costly},
    {Function::gelu, "gelu", 1, Domain::real, Cost::costly},
    {Function::gelu_tanh, "gelu_tanh", 1, Domain::real, Cost::costly},
    {Function::bit_not, "bit_not", 1, Domain::bits, Cost::cheap},
    {Function::bit_and, "bit_and", 2, Domain::bits, Cost::cheap},
    {Function::bit_or, "bit_or", 2, Domain::bits, Cost::cheap},
    {Function::bit_xor, "bit_xor", 2, Domain::bits, Cost::cheap},
    {Function::shift_left, "shift_left", 2, Domain::integer, Cost::cheap},
    {Function::shift_right, "shift_right", 2, Domain::integer, Cost::cheap},
    {Function::equal, "equal", 2, Domain::any, Cost::cheap},
    {Function::less, "less", 2, Domain::any, Cost::cheap},
    {Function::less_equal, "less_equal", 2, Domain::any, Cost::cheap},
    {Function::select, "select", 3, Domain::any, Cost::cheap},
    {Function::cast, "cast", 1, Domain::any, Cost::cheap},
    {Function::bitcast, "bitcast", 1, Domain::any, Cost::cheap},
};

constexpr bool facts_follow_enum() {
  for (size_t row = 0; row < std::size(function_facts); ++row) {
    if (function_facts[row].function != static_cast<Function>(row)) return false;
  }
  return std::size(function_facts) == static_cast<size_t>(Function::bitcast) + 1;
}
static_assert(facts_follow_enum(), "one row a function, in the order of the enum");

const FunctionFacts& facts_of(Function function) {
  const auto row = static_cast<size_t>(function);
  ensure(row < std::size(function_facts), "a function is one of the enum's");
  return function_facts[row];
}

}  // namespace

std::string_view name_of(Function function) {
  return facts_of(function).name;
}

std::optional<Function> function_named(std::string_view name) {
  for (const FunctionFacts& facts : function_facts) {
    if (facts.name == name) return facts.function;
  }
  return std::nullopt;
}

int arity_of(Function function) {
  return facts_of(function).arity;
}

bool is_cheap(Function function) {
  return facts_of(function).cost == Cost::cheap;
}

bool is_defined_for(Function function, DataType argument) {
  switch (facts_of(function).domain) {
    case Domain::any: return true;
    case Domain::number: return argument != DataType::boolean;
    case Domain::real: return is_float(argument);
    case Domain::bits: return !is_float(argument);
    case Domain::integer: return is_integer(argument);
  }
  return false;
}

bool is_comparison(Function function) {
  return function == Function::equal || function == Function::less || function == Function::less_equal;
}

std::string_view name_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return "sum";
    case Reduction::product: return "product";
    case Reduction::min: return "min";
    case Reduction::max: return "max";
  }
  fail(Code::internal, "{} is not a reduction", static_cast<int>(reduction));
}

Function function_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return Function::add;
    case Reduction::product: return Function::mul;
    case Reduction::min: return Function::min;
    case Reduction::max: return Function::max;
  }
  fail(Code::internal, "{} is not a reduction", static_cast<int>(reduction));
}

Scalar identity_of(Reduction reduction, DataType type) {
  switch (reduction) {
    case Reduction::sum: return Scalar(0).as(type);
    case Reduction::product: return Scalar(1).as(type);
    case Reduction::min: return highest_of(type);
    case Reduction::max: return lowest_of(type);
  }
  fail(Code::internal, "{} is not a reduction", static_cast<int>(reduction));
}

}  // namespace ingot
