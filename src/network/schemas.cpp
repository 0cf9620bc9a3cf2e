#include "network/schemas.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "network/wire.h"

namespace ingot::onnx {
namespace {

constexpr int many = std::numeric_limits<int>::max();

struct Schema {
  std::string_view name;
  int first_opset;
  int fewest_inputs;
  int most_inputs;
  int fewest_outputs;
  int most_outputs;
  std::string_view attributes;  ///< Each as "name:type", or "name!type" if it is required.
  bool is_withdrawn = false;
};

constexpr Schema schemas[] = {
#include "network/schemas.inc"
};

const Schema& schema_for(const std::string& op_type, int64_t opset) {
  const auto rows = std::ranges::equal_range(schemas, std::string_view(op_type), {}, &Schema::name);
  if (rows.empty()) {
    const auto* alike = std::ranges::find(schemas, to_lower(op_type), [](const Schema& s) { return to_lower(s.name); });
    const Remedy remedy = {alike == std::end(schemas) ? "see docs/operators.md, or give a plugin"
                                                      : fmt::format("write {}", alike->name)};
    fail(Code::invalid_argument, remedy, "ONNX has no operator {}", quote(op_type));
  }
  const auto* later = std::ranges::upper_bound(rows, opset, {}, &Schema::first_opset);
  if (later != rows.begin() && !later[-1].is_withdrawn) return later[-1];
  later = std::ranges::find(later, rows.end(), false, &Schema::is_withdrawn);
  const Remedy remedy = {later == rows.end() ? "use the operator that replaced it"
                                             : fmt::format("use a network of opset {}", later->first_opset)};
  fail(Code::invalid_argument, remedy, "{} is not in opset {}", op_type, opset);
}

void check_count(std::string_view what, int64_t count, int fewest, int most) {
  if (count >= fewest && count <= most) return;
  const std::string allowed = fewest == most ? std::to_string(most)
                              : most == many ? fmt::format("at least {}", fewest)
                                             : fmt::format("{} to {}", fewest, most);
  fail(Code::invalid_argument, Remedy{"correct the call"}, "its number of {} is {}, and must be {}", what, count,
       allowed);
}

std::string_view type_text(int type) {
  switch (type) {
    case wire::attribute_type::real: return "a float";
    case wire::attribute_type::integer: return "an integer";
    case wire::attribute_type::text: return "a string";
    case wire::attribute_type::tensor: return "a tensor";
    case wire::attribute_type::graph: return "a subgraph";
    case wire::attribute_type::reals: return "a list of floats";
    case wire::attribute_type::integers: return "a list of integers";
    case wire::attribute_type::texts: return "a list of strings";
    default: return "of a kind that Ingot lacks";
  }
}

void check_attributes(const Node& node, const Schema& schema, int64_t opset) {
  std::vector<std::string> allowed;
  for (const std::string& entry : split(schema.attributes, ' ')) {
    const size_t mark = entry.find_first_of(":!");
    if (mark == std::string::npos) continue;
    const std::string& name = allowed.emplace_back(entry.substr(0, mark));
    const int type = std::stoi(entry.substr(mark + 1));
    const auto given = node.attributes.find(name);
    if (given == node.attributes.end() && entry[mark] == '!') {
      fail(Code::invalid_argument, Remedy{fmt::format("give it {}", type_text(type))}, "the attribute {} is missing",
           quote(name));
    }
    if (given == node.attributes.end() || type_number(given->second) == type) continue;
    fail(Code::invalid_argument, Remedy{"correct the call"}, "the attribute {} is {}, and must be {}", quote(name),
         type_text(type_number(given->second)), type_text(type));
  }
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(allowed, name) > 0) continue;
    fail(Code::invalid_argument, Remedy{allowed.empty() ? "give it none" : "choose from " + join(allowed, ", ")},
         "it has no attribute {} in opset {}", quote(name), opset);
  }
}

}  // namespace

void check_against_schema(const Node& node, int64_t opset) {
  const Schema& schema = schema_for(node.op_type, opset);
  check_count("inputs", std::ssize(node.inputs), schema.fewest_inputs, schema.most_inputs);
  check_count("outputs", std::ssize(node.outputs), schema.fewest_outputs, schema.most_outputs);
  check_attributes(node, schema, opset);
}

int type_number(const Attribute& attribute) {
  namespace kind = wire::attribute_type;
  const Overloaded number = {
      [](int64_t) -> int { return kind::integer; },
      [](float) -> int { return kind::real; },
      [](const std::string&) -> int { return kind::text; },
      [](const Tensor&) -> int { return kind::tensor; },
      [](const std::shared_ptr<const Graph>&) -> int { return kind::graph; },
      [](const std::vector<int64_t>&) -> int { return kind::integers; },
      [](const std::vector<float>&) -> int { return kind::reals; },
      [](const std::vector<std::string>&) -> int { return kind::texts; },
      [](const AttributeReference& reference) { return reference.onnx_type; },
  };
  return std::visit(number, attribute);
}

}  // namespace ingot::onnx
