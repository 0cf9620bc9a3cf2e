#include "graph/text/parse_values.h"

#include <charconv>

#include "base/data_type.h"
#include "base/random_tensor.h"
#include "base/text.h"

namespace ingot {
namespace {

template <typename Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number = {};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Reads the name of a member of an enum whose values run from 0 to `last`.
template <typename Enum>
Enum read_enum(Lexer& lexer, Enum last, std::string_view what) {
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    if (lexer.accept(name_of(static_cast<Enum>(number)))) return static_cast<Enum>(number);
  }
  lexer.expected(what);
}

}  // namespace

std::string_view name_of(Epilogue::Residual residual) {
  if (residual == Epilogue::Residual::none) return "none";
  return residual == Epilogue::Residual::before_activation ? "before_activation" : "after_activation";
}

void ValueParser::range_over(Dims shape) {
  index_extents_ = std::move(shape);
  datum_extents_.clear();
}

Expr ValueParser::declare_size(const std::string& name, Range range, std::optional<int> id) {
  const Expr size = Expr::size(id.value_or(next_size_id_), name, range);
  next_size_id_ = std::max(next_size_id_, id.value_or(next_size_id_) + 1);
  if (!sizes_.emplace(name, size).second) lexer_.refuse(fmt::format("there is a size {} already", quote(name)));
  return size;
}

void ValueParser::list(std::string_view open, std::string_view close, const std::function<void()>& read_item) {
  const auto skip_lines = [&] {
    while (lexer_.peek() == "\n") lexer_.take();
  };
  lexer_.expect(open);
  skip_lines();
  for (bool more = lexer_.peek() != close; more; skip_lines()) {
    read_item();
    more = lexer_.accept(",");
  }
  lexer_.expect(close);
}

Dims ValueParser::declaring_dims() {
  Dims dims;
  may_declare_ = true;
  read(dims);
  may_declare_ = false;
  return dims;
}

Position ValueParser::position_in(const Dims& tensor) {
  Position position;
  list("[", "]", [&] {
    if (position.size() == tensor.size()) lexer_.refuse("there are more coordinates than axes");
    axis_extent_ = tensor[position.size()];
    position.push_back(sum());
  });
  axis_extent_.reset();
  if (position.size() != tensor.size()) lexer_.refuse("there are fewer coordinates than axes");
  return position;
}

DataType ValueParser::element_type() {
  const std::optional<DataType> element = parse_data_type(lexer_.peek());
  if (!element) lexer_.expected("an element type");
  lexer_.take();
  return *element;
}

Type ValueParser::type() {
  const DataType element = element_type();
  return {element, lexer_.peek() == "[" ? declaring_dims() : Dims()};
}

Tensor ValueParser::tensor(const Type& type) {
  const std::optional<Shape> shape = static_shape(type.shape);
  if (!shape) lexer_.refuse("a constant's shape cannot hold sizes");
  if (lexer_.accept("random")) {
    int64_t seed = 0;
    list("(", ")", [&] { read(seed); });
    return random_tensor(type.element, *shape, seed);
  }
  Tensor result(type.element, *shape);
  std::vector<Scalar> elements;
  list("{", "}", [&] { read(elements.emplace_back()); });
  if (std::ssize(elements) != result.element_count()) {
    lexer_.refuse(fmt::format("{} has {} elements, not {}", to_string(type), result.element_count(), elements.size()));
  }
  for (int64_t at = 0; at < std::ssize(elements); ++at) set_element(result, at, elements[at]);
  return result;
}

Expr ValueParser::sum() {
  Expr total = lexer_.accept("-") ? -term() : term();
  while (lexer_.peek() == "+" || lexer_.peek() == "-") total = lexer_.take() == "+" ? total + term() : total - term();
  return total;
}

Expr ValueParser::term() {
  Expr value = factor();
  while (true) {
    if (lexer_.accept("*")) {
      value = value * factor();
    } else if (lexer_.accept("/")) {
      value = floor_div(value, factor());
    } else if (lexer_.accept("%")) {
      value = mod(value, factor());
    } else {
      return value;
    }
  }
}

Expr ValueParser::factor() {
  if (lexer_.accept("-")) return -factor();
  if (lexer_.accept("(")) {
    Expr inner = sum();
    lexer_.expect(")");
    return inner;
  }
  if (lexer_.at_number()) {
    int64_t number = 0;
    read(number);
    return number;
  }
  const std::string name(lexer_.word());
  if ((name != "min" && name != "max") || !lexer_.accept("(")) return variable(name);
  const Expr left = sum();
  lexer_.expect(",");
  const Expr right = sum();
  lexer_.expect(")");
  return name == "min" ? min(left, right) : max(left, right);
}

Expr ValueParser::variable(const std::string& name) {
  if (const auto size = sizes_.find(name); size != sizes_.end()) return size->second;
  if (may_declare_) return declare_size(name);
  if (const auto number = whole_number<int>(std::string_view(name).substr(1))) {
    if (name[0] == 'i' && *number < std::ssize(index_extents_)) return Expr::index(*number, index_extents_[*number]);
    if (name[0] == 'd' && *number < std::ssize(datum_extents_)) return Expr::datum(*number, datum_extents_[*number]);
    if (name[0] == 'd' && axis_extent_) return Expr::datum(*number, *axis_extent_);
  }
  lexer_.refuse(fmt::format("{} is neither a size nor an index here", quote(name)));
}

void ValueParser::read(Expr& value) {
  value = sum();
}

void ValueParser::read(Dims& values) {
  values.clear();
  list("[", "]", [&] { values.push_back(sum()); });
}

void ValueParser::read(Scalar& value) {
  if (lexer_.peek() == "true" || lexer_.peek() == "false") {
    value = lexer_.take() == "true";
    return;
  }
  std::string text = lexer_.accept("-") ? "-" : "";
  text += lexer_.peek();
  if (const auto integer = whole_number<int64_t>(text)) {
    value = *integer;
  } else if (const auto large = whole_number<uint64_t>(text)) {
    value = *large;
  } else if (const auto real = whole_number<double>(text)) {
    value = *real;
  } else {
    lexer_.expected("a number");
  }
  lexer_.take();
}

void ValueParser::read(float& value) {
  Scalar number;
  read(number);
  value = static_cast<float>(number.real());
}

void ValueParser::read(int64_t& value) {
  Scalar number;
  read(number);
  if (number.is_real()) lexer_.refuse(fmt::format("{} is not an integer", to_string(number)));
  value = number.integer();
}

void ValueParser::read(int& value) {
  int64_t wide = 0;
  read(wide);
  value = static_cast<int>(wide);
}

void ValueParser::read(bool& value) {
  int64_t wide = 0;
  read(wide);
  value = wide != 0;
}

void ValueParser::read(Shape& values) {
  values.clear();
  list("[", "]", [&] { read(values.emplace_back()); });
}

void ValueParser::read(Axes& values) {
  values.clear();
  list("[", "]", [&] { read(values.emplace_back()); });
}

void ValueParser::read(Reduction& value) {
  value = read_enum(lexer_, Reduction::max, "a reduction");
}

void ValueParser::read(Activation::Kind& value) {
  value = read_enum(lexer_, Activation::Kind::gelu_tanh, "an activation");
}

void ValueParser::read(op::Recurrent::Cell& value) {
  value = read_enum(lexer_, op::Recurrent::Cell::lstm, "a kind of cell");
}

void ValueParser::read(Epilogue::Residual& value) {
  value = read_enum(lexer_, Epilogue::Residual::after_activation, "before_activation or after_activation");
}

}  // namespace ingot
