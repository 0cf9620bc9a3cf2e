// Writes the text form.

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "graph/fields.h"
#include "graph/indexing.h"
#include "graph/text/parse_values.h"
#include "graph/text/text.h"

namespace ingot {
namespace {

constexpr int64_t most_printed_elements = 64;

/// Whether a name from the model can stand for itself, beside made-up ones such as v1, s1, i1 and d1.
bool is_usable_name(std::string_view name) {
  return is_word(name) && (name.size() == 1 || std::string_view("vsid").find(name[0]) == std::string_view::npos ||
                           name.find_first_not_of("0123456789", 1) != std::string_view::npos);
}

class GraphPrinter {
 public:
  explicit GraphPrinter(bool shows_origins) : shows_origins_(shows_origins) {}

  std::string statements(const Graph& graph) {
    std::vector<std::string> names(graph.value_count());
    std::set<std::string> taken;
    std::string lines;
    for (const Node& node : graph.nodes()) {
      for (int id = node.first_value_id; id < node.first_value_id + std::ssize(node.outputs); ++id) {
        const auto* input = std::get_if<op::Input>(&node.op);
        const bool keeps_name = input != nullptr && is_usable_name(input->name) && taken.insert(input->name).second;
        names[id] = keeps_name ? input->name : fmt::format("v{}", id);
      }
      for (const Type& type : node.outputs) lines += declarations(type.shape);
      lines += declarations(node.defines);
      const bool shows_origin = shows_origins_ && !node.origin.nodes().empty();
      lines += line(statement(node, names) + (shows_origin ? "  # " + join(node.origin.nodes(), ", ") : ""));
    }
    for (const Check& check : graph.checks()) {
      lines += line(
          fmt::format("require {} {}{}", text(check.condition), quote(check.message), field("shown", check.shown)));
    }
    for (const Output& output : graph.outputs()) {
      lines += line(fmt::format("output {} {}", names[output.value.id()], quote(output.name)));
    }
    return lines;
  }

 private:
  std::string line(const std::string& statement) const { return indent_ + statement + "\n"; }

  /// Names the new sizes, and declares those whose id or range the parser could not infer.
  std::string declarations(const Dims& dims) {
    std::string lines;
    for (const Expr& dimension : dims) {
      const Atom* size = dimension.as_atom();
      if (size == nullptr || size->kind != Atom::Kind::size || size_names_.contains(size->id)) continue;
      const bool keeps_name = is_usable_name(size->name) && taken_size_names_.insert(size->name).second;
      const std::string& name = size_names_[size->id] = keeps_name ? size->name : fmt::format("s{}", size->id);
      has_stated_size_ = has_stated_size_ || size->id != std::ssize(size_names_) - 1 || size->range != any_size;
      if (!has_stated_size_) continue;
      lines += line(fmt::format("size {} min={} max={} id={}", name, size->range.min, size->range.max, size->id));
    }
    return lines;
  }

  std::string statement(const Node& node, const std::vector<std::string>& names) {
    std::string result = join(std::span(names).subspan(node.first_value_id, node.outputs.size()), ", ");
    result += result.empty() ? "" : " = ";
    result += name_of(node.op);
    if (!node.inputs.empty()) result += "(" + join(node.inputs, ", ", [&](Value v) { return names[v.id()]; }) + ")";

    const auto types = [&] { return " " + join(node.outputs, ", ", [&](const Type& type) { return text(type); }); };
    const Overloaded details = {
        [&](const op::Input& input) {
          return types() + (input.name == names[node.first_value_id] ? "" : " name=" + quote(input.name));
        },
        [&](const op::Constant& constant) { return types() + " " + text(constant.value); },
        [&](const op::Reinterpret&) { return types(); },
        [&](const op::Iota& iota) { return types() + fields(iota); },
        [&](const op::Map& map) {
          const bool converts = map.function == Function::cast || map.function == Function::bitcast;
          if (!converts) return std::string();
          return " " + to_string(node.outputs[0].element) + (map.checks_overflow ? " checks_overflow=true" : "");
        },
        [&](const op::Reindex& reindex) { return " " + text(node.outputs[0].shape) + fields(reindex); },
        [&](const op::Gather& gather) { return extents(gather.source, node, 1) + fields(gather); },
        [&](const op::Scatter& scatter) { return extents(scatter.target, node, 2) + fields(scatter); },
        [&](const op::Plugin& plugin) { return types() + fields(plugin); },
        [&](const op::If& branch) { return types() + field("defines", node.defines) + fields(branch); },
        [&](const op::Loop& loop) { return types() + field("defines", node.defines) + fields(loop); },
        [&](const auto& kind) { return field("defines", node.defines) + fields(kind); },
    };
    return result + std::visit(details, node.op);
  }

  /// The extents of the subscripts, unless each is that of the axis where it occurs.
  std::string extents(const Position& position, const Node& node, int first_subscript) {
    bool is_implied = true;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      for_each_variable(position[axis], [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::datum && atom.right != node.inputs[0].shape()[axis]) is_implied = false;
      });
    }
    Dims all;
    for (int id = 0; id < std::ssize(node.inputs) - first_subscript; ++id) all.push_back(datum_extent(position, id));
    return is_implied ? "" : field("extents", all);
  }

  template <typename Kind>
  std::string fields(const Kind& kind) {
    std::string all;
    for_each_field(kind, [&](std::string_view name, const auto& member) { all += field(name, member); });
    return all;
  }

  /// Omits a field that has its default value.
  template <typename T>
  std::string field(std::string_view name, const T& member) {
    const std::string value = text(member);
    const bool defaults_to_true = name == "centered" || name == "largest";
    const bool is_rare = name == "alpha" || name == "beta" || name == "fill" || name == "mask_limit";
    const bool is_silent = value == "none" || value == (defaults_to_true ? "true" : "false") ||
                           (value == "[]" && name != "source" && name != "target") || (is_rare && value == "0") ||
                           (name == "result" && value == "float32");
    return is_silent ? "" : fmt::format(" {}={}", name, value);
  }

  std::string text(const Expr& e) const {
    return to_string(substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
      const auto name = atom.kind == Atom::Kind::size ? size_names_.find(atom.id) : size_names_.end();
      if (name == size_names_.end() || name->second == atom.name) return std::nullopt;
      return Expr::size(atom.id, name->second, atom.range);
    }));
  }
  std::string text(const Type& type) const { return to_string(type.element) + text(type.shape); }
  template <typename T>
  std::string text(const std::vector<T>& items) const {
    return "[" + join(items, ", ", [&](const T& item) { return text(item); }) + "]";
  }
  template <typename T>
    requires std::is_arithmetic_v<T>
  static std::string text(T number) {
    return fmt::format("{}", number);
  }
  template <typename T>
    requires std::is_enum_v<T>
  static std::string text(T member) {
    return std::string(name_of(member));
  }
  static std::string text(DataType type) { return to_string(type); }
  static std::string text(const std::string& name) { return quote(name); }
  static std::string text(const op::Plugin::Attribute& named) { return quote(named.name) + " " + text(named.value); }
  static std::string text(Scalar scalar) { return to_string(scalar); }
  static std::string text(std::optional<Reduction> reduction) { return reduction ? text(*reduction) : "none"; }
  static std::string text(const Tensor& tensor) {
    if (tensor.element_count() > most_printed_elements) return "{...}";
    std::vector<std::string> elements;
    for (int64_t at = 0; at < tensor.element_count(); ++at) elements.push_back(text(element_at(tensor, at)));
    return "{" + join(elements, ", ") + "}";
  }
  std::string text(const std::shared_ptr<const Graph>& subgraph) {
    const std::string outer = std::exchange(indent_, indent_ + "  ");
    const std::string body = statements(*subgraph);
    indent_ = outer;
    return "{\n" + body + outer + "}";
  }

  std::string indent_;
  bool shows_origins_;
  std::map<int, std::string> size_names_;
  std::set<std::string> taken_size_names_;
  bool has_stated_size_ = false;
};

}  // namespace

std::string to_string(const Graph& graph) {
  return GraphPrinter(false).statements(graph);
}

std::string with_origins(const Graph& graph) {
  return GraphPrinter(true).statements(graph);
}

}  // namespace ingot
