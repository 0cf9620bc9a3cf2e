// Reads the text form, statement by statement.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/builder.h"
#include "graph/fields.h"
#include "graph/text/parse_values.h"
#include "graph/text/text.h"

namespace ingot {
namespace {

/// Reads one graph. Subgraphs have names of their own, but share the sizes.
class GraphParser {
 public:
  GraphParser(Lexer& lexer, ValueParser& parts) : lexer_(lexer), parts_(parts) {}

  Graph statements() {
    while (!lexer_.peek().empty() && lexer_.peek() != "}") {
      if (lexer_.accept("\n") || lexer_.accept(";")) continue;
      const std::string line = lexer_.place();
      builder_.set_origin({});
      at_place(line, [&] { statement(); });
      if (!lexer_.at_end_of_statement()) lexer_.expected("the end of the line");
    }
    return builder_.finish();
  }

 private:
  void statement() {
    if (lexer_.precedes("=") || lexer_.precedes(",")) return assignment();
    if (lexer_.accept("output")) return outputs();
    if (lexer_.accept("size")) return size_declaration();
    if (lexer_.accept("require")) return requirement();
    if (!lexer_.precedes("(")) lexer_.expected("a statement");
    operation(lexer_.word(), {});
  }

  void assignment() {
    std::vector<std::string> names;
    do {
      names.emplace_back(lexer_.word());
    } while (lexer_.accept(","));
    lexer_.expect("=");
    const std::string_view kind = lexer_.word();
    builder_.set_origin(Origin({fmt::format("{} ({})", quote(names[0]), kind)}));
    const Values results = operation(kind, names[0]);
    if (results.size() != names.size()) lexer_.refuse(fmt::format("this {} has {} results", kind, results.size()));
    for (size_t at = 0; at < names.size(); ++at) values_[names[at]] = results[at];
  }

  void outputs() {
    do {
      const std::string name(lexer_.peek());
      const Value value = named_value();
      builder_.output(lexer_.at_string() ? lexer_.string() : name, value);
    } while (lexer_.accept(","));
  }

  void size_declaration() {
    const std::string name(lexer_.word());
    Range range = any_size;
    int id = -1;
    attributes([&](auto&& visit) {
      visit("min", range.min);
      visit("max", range.max);
      visit("id", id);
    });
    parts_.declare_size(name, range, id < 0 ? std::nullopt : std::optional(id));
  }

  void requirement() {
    Check check;
    parts_.read(check.condition);
    check.message = lexer_.string();
    attribute("shown", check.shown);
    builder_.require(check.condition, check.message, check.shown);
  }

  Values operation(std::string_view kind, std::string name) {
    if (kind == "input") {
      Type type = parts_.type();
      attribute("name", name);
      return {builder_.input(name, std::move(type))};
    }
    if (kind == "constant") return {builder_.constant(parts_.tensor(parts_.type()))};
    if (kind == "full") {
      const Type type = parts_.type();
      Scalar value;
      attribute("value", value);
      return {builder_.full(type, value)};
    }
    if (kind == "iota") {
      const Type type = parts_.type();
      parts_.range_over(type.shape);
      return {builder_.iota(type, with_fields(op::Iota()).value)};
    }

    const Values in = arguments(kind == "select");
    if (const auto function = function_named(kind)) return {map(*function, in)};
    if (kind == "if") return control_flow(op::If(), in);
    if (kind == "loop") return control_flow(op::Loop(), in);
    if (kind == "concat") return {builder_.concat(in, with_fields(op::Concat()).axis)};
    if (kind == "matmul") return {builder_.matmul(in, with_fields(op::MatMul()))};
    if (kind == "attention") return {builder_.attention(in, with_fields(op::Attention()))};
    if (kind == "recurrent") return {builder_.recurrent(in, with_fields(op::Recurrent()))};
    if (kind == "conv") {
      const size_t space = std::max(in[0].rank() - 2, 0);
      return {builder_.conv(in, with_fields(op::Conv{Shape(space, 1), Shape(space, 1), Dims(space), Dims(space)}))};
    }
    if (kind == "gather" && in.size() >= 2) {
      return {builder_.gather(in[0], {in.begin() + 1, in.end()}, subscripted("source", in))};
    }
    if (kind == "scatter" && in.size() >= 2) {
      op::Scatter how = with_fields(op::Scatter{subscripted("target", in)});
      return {builder_.scatter(in[0], in[1], {in.begin() + 2, in.end()}, std::move(how))};
    }
    if (kind == "unpack") return {builder_.unpack(in, with_fields(op::Unpack()))};
    if (kind == "linear") return {builder_.linear(in, with_fields(op::Linear()))};
    if (kind == "cached_attention") return builder_.cached_attention(in, with_fields(op::CachedAttention()));
    if (kind == "quantize" && in.size() == 3) return {builder_.quantize(in[0], in[1], in[2])};
    if (kind == "dequantize" && in.size() == 3) return {builder_.dequantize(in[0], in[1], in[2])};
    if (kind == "nms" && in.size() == 4) return {builder_.non_max_suppression(in[0], in[1], in[2], in[3])};
    if (in.size() != 1) lexer_.refuse(fmt::format("there is no {} of {} inputs", quote(kind), in.size()));
    return unary_operation(kind, in[0]);
  }

  Values unary_operation(std::string_view kind, Value x) {
    if (kind == "reshape") return {builder_.reshape(x, shape())};
    if (kind == "reinterpret") return {builder_.reinterpret(x, parts_.type())};
    if (kind == "broadcast") return {builder_.broadcast(x, shape())};
    if (kind == "reindex") {
      const Dims result = shape();
      parts_.range_over(result);
      op::Reindex how = with_fields(op::Reindex());
      if (std::ssize(how.source) != x.rank()) lexer_.refuse("the source needs one coordinate for each axis");
      return {builder_.reindex(x, result, std::move(how))};
    }
    if (kind == "transpose") {
      Axes order;
      attribute("order", order);
      return {builder_.transpose(x, order)};
    }
    if (kind == "slice") return {slice(x)};
    if (kind == "reduce") {
      const op::Reduce how = with_fields(op::Reduce());
      return {builder_.reduce(x, how.reduction, how.axes)};
    }
    if (kind == "softmax") return {builder_.softmax(x, with_fields(op::Softmax()).axis)};
    if (kind == "normalize") return {builder_.normalize(x, with_fields(op::Normalize()))};
    if (kind == "scan") return {builder_.scan(x, with_fields(op::Scan()))};
    if (kind == "top_k") return builder_.top_k(x, with_fields(op::TopK()));
    if (kind != "read_size") lexer_.refuse(fmt::format("{} is not a kind of node", quote(kind)));
    const Dims sizes = defined_sizes();
    if (sizes.size() != 1) lexer_.refuse("read_size defines one size");
    builder_.read_size(x, sizes[0]);
    return {};
  }

  Value map(Function function, const Values& in) {
    if (function != Function::cast && function != Function::bitcast) return builder_.map(function, in);
    const DataType to = parts_.element_type();
    if (function == Function::bitcast) return builder_.bitcast(in[0], to);
    bool checks_overflow = false;
    attribute("checks_overflow", checks_overflow);
    return builder_.cast(in[0], to, checks_overflow);
  }

  Value slice(Value x) {
    int axis = 0;
    Expr start;
    Expr count;
    int64_t step = 1;
    attributes([&](auto&& visit) {
      visit("axis", axis);
      visit("start", start);
      visit("count", count);
      visit("step", step);
    });
    return builder_.slice(x, axis, start, count, step);
  }

  Position subscripted(std::string_view name, const Values& in) {
    parts_.range_over(in[1].shape());
    if (accept_attribute("extents")) parts_.set_datum_extents(shape());
    if (!accept_attribute(name)) lexer_.expected(name);
    return parts_.position_in(in[0].shape());
  }

  template <typename Kind>
  Values control_flow(Kind kind, const Values& in) {
    std::vector<Type> types;
    for (bool more = !lexer_.precedes("="); more; more = lexer_.accept(",")) types.push_back(parts_.type());
    Dims defines = defined_sizes();
    kind = with_fields(std::move(kind));
    return builder_.control_flow(std::move(kind), in, std::move(types), std::move(defines));
  }

  Dims defined_sizes() { return accept_attribute("defines") ? parts_.declaring_dims() : Dims(); }

  Dims shape() {
    Dims dims;
    parts_.read(dims);
    return dims;
  }

  Value named_value() {
    const auto found = values_.find(std::string(lexer_.peek()));
    if (found == values_.end()) lexer_.expected("the name of a value");
    lexer_.take();
    return found->second;
  }

  Values arguments(bool has_condition) {
    Values values;
    std::vector<std::pair<size_t, Scalar>> numbers;
    std::optional<DataType> element;
    parts_.list("(", ")", [&] {
      const std::string_view token = lexer_.peek();
      const bool is_named_number = token == "inf" || token == "nan" || token == "true" || token == "false";
      if (lexer_.at_word() && (!is_named_number || values_.contains(std::string(token)))) {
        values.push_back(named_value());
        if (!element && !(has_condition && values.size() == 1)) element = values.back().element();
      } else {
        parts_.read(numbers.emplace_back(values.size(), 0).second);
        values.emplace_back();
      }
    });
    if (values.empty()) lexer_.refuse("there are no arguments");
    for (const auto& [place, number] : numbers) {
      values[place] =
          builder_.full({element.value_or(number.is_real() ? DataType::float32 : DataType::int64), {}}, number);
    }
    return values;
  }

  bool accept_attribute(std::string_view name) {
    return lexer_.precedes("=") && lexer_.accept(name) && lexer_.accept("=");
  }

  template <typename T>
  bool attribute(std::string_view name, T& member) {
    if (!accept_attribute(name)) return false;
    if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      lexer_.expect("{");
      member = std::make_shared<const Graph>(GraphParser(lexer_, parts_).statements());
      lexer_.expect("}");
    } else {
      parts_.read(member);
    }
    return true;
  }

  /// Reads those of `fields` that are given, in any order.
  void attributes(const auto& fields) {
    for (bool found = true; found;) {
      found = false;
      fields([&](std::string_view name, auto& member) { found = attribute(name, member) || found; });
    }
  }

  template <typename Kind>
  Kind with_fields(Kind kind) {
    attributes([&](auto&& visit) { for_each_field(kind, visit); });
    return kind;
  }

  Lexer& lexer_;
  ValueParser& parts_;
  Builder builder_;
  std::map<std::string, Value> values_;
};

}  // namespace

Graph parse_graph(std::string_view text) {
  Lexer lexer(text);
  ValueParser parts(lexer);
  Graph graph = GraphParser(lexer, parts).statements();
  if (!lexer.peek().empty()) lexer.expected("a statement");
  return graph;
}

}  // namespace ingot
