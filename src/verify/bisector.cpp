#include "verify/bisector.h"

#include <algorithm>
#include <bit>

#include "base/data_type.h"
#include "base/text.h"
#include "import/order.h"

namespace ingot::verification {
namespace {

/// With more nodes than this, trying to drop each one takes too long.
constexpr size_t most_nodes_to_prune = 32;

onnx::ValueInfo declared_as(const std::string& name, const Tensor& tensor) {
  std::vector<onnx::Dimension> shape;
  for (const int64_t size : tensor.shape()) shape.push_back({size});
  return {name, tensor.type(), shape};
}

}  // namespace

std::optional<FailingCase> try_case(const Rebuilder& rebuilder, Case given, const Tolerance& tolerance) {
  try {
    if (given.expected.empty()) given.expected = rebuilder.oracle(given);
    std::shared_ptr<const Executable> engine = rebuilder.build(given);
    Difference difference = compare(run(engine, given.inputs), given.expected, tolerance);
    if (difference.exceeds(tolerance)) return FailingCase{std::move(given), std::move(engine), std::move(difference)};
  } catch (const Error& error) {
    if (error.code() == Code::cancelled) throw;
  }
  return std::nullopt;
}

const onnx::Node* Bisector::producer_of(const std::string& tensor) const {
  const std::vector<onnx::Node>& nodes = whole_.model.graph.nodes;
  const auto found =
      std::ranges::find_if(nodes, [&](const onnx::Node& node) { return std::ranges::count(node.outputs, tensor) > 0; });
  return found == nodes.end() ? nullptr : &*found;
}

std::vector<std::string> Bisector::ancestry_of(const std::string& tensor) const {
  const std::vector<const onnx::Node*> nodes = frontend::topological_order(whole_.model.graph.nodes, {&tensor, 1});
  std::set<std::string_view> read;
  for (const onnx::Node* node : nodes) std::ranges::copy(frontend::names_read(*node), std::inserter(read, read.end()));
  std::vector<std::string> ancestry;
  for (const onnx::Node* node : nodes) {
    std::ranges::copy_if(node->outputs, std::back_inserter(ancestry),
                         [&](const std::string& name) { return read.contains(name) && oracle_.knows(name); });
  }
  ancestry.push_back(tensor);
  return ancestry;
}

/// Rounding can legitimately flip a comparison or an index, so integer tensors are compared only in fp32 engines.
bool Bisector::is_comparable(const std::string& tensor) const {
  const DataType type = oracle_.type_of(tensor);
  return !oracle_.is_constant(tensor) && (is_float(type) || tolerance_.limit <= Tolerance().limit);
}

Case Bisector::part(const std::string& output, const Names& cuts) {
  Case piece = {whole_.model, {}};
  piece.model.ir_version = std::max<int64_t>(piece.model.ir_version, 4);  // Before, initializers had to be inputs.
  onnx::Graph& graph = piece.model.graph;
  for (onnx::Node& node : graph.nodes) {
    for (std::string& name : node.outputs) name = cuts.contains(name) ? name + ".unused" : name;
  }
  std::vector<onnx::Node> nodes;
  Names read = {output};
  for (const onnx::Node* node : frontend::topological_order(graph.nodes, {&output, 1})) {
    nodes.push_back(*node);
    for (const std::string_view name : frontend::names_read(*node)) read.emplace(name);
  }
  graph.nodes = std::move(nodes);
  std::erase_if(graph.initializers, [&](const onnx::Initializer& weights) { return !read.contains(weights.name); });
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) {
    return !read.contains(input.name) || !whole_.inputs.contains(input.name);
  });
  for (const onnx::ValueInfo& input : graph.inputs) piece.inputs[input.name] = whole_.inputs.at(input.name);

  std::vector<std::string> names;
  std::ranges::set_intersection(cuts, read, std::back_inserter(names));
  names.push_back(output);
  const std::vector<Tensor> values = oracle_.values_of(names);
  for (size_t at = 0; at + 1 < names.size(); ++at) {
    if (oracle_.is_constant(names[at])) {
      graph.initializers.push_back({names[at], values[at]});
    } else {
      graph.inputs.push_back(declared_as(names[at], values[at]));
      piece.inputs[names[at]] = values[at];
    }
  }
  graph.outputs = {declared_as(output, values.back())};
  if (!rebuilder_.is_calibrated()) piece.expected = {values.back()};
  return piece;
}

std::optional<FailingCase> Bisector::find_first_wrong(const std::string& output) {
  std::vector<std::string> suspects = ancestry_of(output);
  suspects.pop_back();
  std::erase_if(suspects, [&](const std::string& name) { return !is_comparable(name); });
  const auto probes_left = [&] { return static_cast<int64_t>(std::bit_width(suspects.size())); };
  const int64_t probes = probes_left();

  std::optional<FailingCase> first;
  while (!suspects.empty()) {
    reporter_.progress("bisecting", probes - probes_left(), probes);
    const std::string middle = suspects[suspects.size() / 2];
    std::optional<FailingCase> failure = try_case(rebuilder_, part(middle, {}), tolerance_);
    const bool is_wrong = failure.has_value();
    reporter_.verbose("tensor {} is {}", quote(middle), is_wrong ? "wrong" : "right");
    const std::vector<std::string> ancestry = ancestry_of(middle);
    const Names before(ancestry.begin(), ancestry.end());
    std::erase_if(suspects,
                  [&](const std::string& name) { return name == middle || before.contains(name) != is_wrong; });
    if (is_wrong) first = std::move(failure);
  }
  return first ? first : try_case(rebuilder_, part(output, {}), tolerance_);
}

FailingCase Bisector::narrow(FailingCase head) {
  std::vector<std::string> ancestry = ancestry_of(head.given.model.graph.outputs[0].name);
  ancestry.pop_back();
  // Sizes and indices become initializers. So do computed weights, unless they are quantised or the failure needs the
  // nodes that compute them.
  for (const bool folds_floats : {true, false}) {
    Names folded;
    for (const std::string& name : ancestry) {
      if (!oracle_.is_constant(name) || is_8bit(oracle_.type_of(name))) continue;
      const bool is_plain_float = folds_floats && !tolerance_.allows_one_step;
      if (!is_float(oracle_.type_of(name)) || is_plain_float) folded.insert(name);
    }
    if (std::optional<FailingCase> narrowed = narrow_with(head, folded)) return *std::move(narrowed);
  }
  return head;
}

std::optional<FailingCase> Bisector::narrow_with(const FailingCase& head, const Names& folded) {
  const std::string& output = head.given.model.graph.outputs[0].name;
  std::vector<std::string> activations = ancestry_of(output);
  activations.pop_back();
  std::erase_if(activations, [&](const std::string& name) { return oracle_.is_constant(name); });

  const auto attempt = [&](const Names& cuts) {
    Case piece = part(output, cuts);
    const size_t nodes = piece.model.graph.nodes.size();
    reporter_.progress("narrowing", 0, 1);
    std::optional<FailingCase> failure = try_case(rebuilder_, std::move(piece), tolerance_);
    if (failure && failure->difference.kind != head.difference.kind) failure.reset();
    reporter_.verbose("the last {} nodes {}", nodes, failure ? "fail" : "do not fail");
    return failure;
  };
  for (size_t kept = 0;; kept = std::min(2 * kept + 1, activations.size())) {
    const auto first_kept = activations.end() - static_cast<int64_t>(kept);
    Names cuts = folded;
    cuts.insert(activations.begin(), first_kept);
    std::optional<FailingCase> smallest = attempt(cuts);
    if (!smallest && kept == activations.size()) return std::nullopt;
    if (!smallest) continue;
    for (auto name = first_kept; name != activations.end() && kept <= most_nodes_to_prune; ++name) {
      cuts.insert(*name);
      std::optional<FailingCase> smaller = attempt(cuts);
      if (smaller) {
        smallest = std::move(smaller);
      } else {
        cuts.erase(*name);
      }
    }
    return smallest;
  }
}

}  // namespace ingot::verification
