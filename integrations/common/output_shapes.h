#pragma once

#include <ingot/engine.h>

#include <algorithm>

namespace ingot::integration {

/// Remembers `Engine::output_shapes`, which takes longer than a small model's run. It is for one thread at a time.
class OutputShapes {
 public:
  /// Nothing for an output whose shape depends on data.
  using Shapes = std::vector<std::optional<Shape>>;

  explicit OutputShapes(const Engine& engine) : engine_(engine) {}

  /// Both lists are in the engine's order. The result lasts until the next call.
  const Shapes& operator()(const std::vector<Shape>& inputs) {
    constexpr size_t most_kept = 1024;
    if (const auto found = known_.find(inputs); found != known_.end()) return found->second;
    const std::map<std::string, Shape> by_name = engine_.output_shapes(named(inputs));
    Shapes shapes;
    for (const TensorInfo& output : engine_.outputs()) {
      const Shape& shape = by_name.at(output.name);
      shapes.push_back(std::ranges::count(shape, -1) == 0 ? std::optional(shape) : std::nullopt);
    }
    if (known_.size() == most_kept) known_.clear();
    return known_[inputs] = std::move(shapes);
  }

  std::map<std::string, Shape> named(const std::vector<Shape>& inputs) const {
    std::map<std::string, Shape> shapes;
    for (size_t at = 0; at < inputs.size(); ++at) shapes[engine_.inputs()[at].name] = inputs[at];
    return shapes;
  }

 private:
  Engine engine_;
  std::map<std::vector<Shape>, Shapes> known_;
};

}  // namespace ingot::integration
