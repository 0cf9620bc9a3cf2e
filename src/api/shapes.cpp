#include <algorithm>

#include "api/internals.h"
#include "api/private_exports.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/gate.h"
#include "engine/signature.h"
#include "graph/check.h"

// What an engine can tell about shapes before a run.

namespace ingot {
namespace {

/// With -1 for each size that is not fixed.
Shape fixed_sizes(const TensorInfo& info) {
  Shape shape;
  for (const Dimension& dim : info.shape) shape.push_back(dim.size);
  return shape;
}

/// The sizes that the given shapes decide.
Sizes sizes_from(const Program& main, const std::map<std::string, Shape>& given) {
  Sizes sizes;
  for (const int input : main.inputs) {
    const Buffer& buffer = main.buffers[input];
    const auto found = given.find(buffer.name);
    if (found == given.end() || found->second.size() != buffer.type.shape.size()) continue;
    for (size_t axis = 0; axis < found->second.size(); ++axis) {
      const Atom* size = buffer.type.shape[axis].as_atom();
      if (size != nullptr && !sizes.find(size->id)) sizes.set(size->id, found->second[axis]);
    }
  }
  return sizes;
}

/// Inputs that are left out take the tuned sizes wherever `known` has none.
void check_input_shapes(const Executable& executable, const std::map<std::string, Shape>& given, const Sizes& known) {
  const Plan& plan = executable.plan();
  std::vector<Shape> shapes;
  for (const int input : plan.main.inputs) {
    const Buffer& buffer = plan.main.buffers[input];
    const auto found = given.find(buffer.name);
    shapes.push_back(found != given.end() ? found->second
                                          : evaluate(with_sizes(buffer.type.shape, known), plan.options.typical_sizes));
  }
  Sizes all;
  bind_input_sizes(executable.main(), shapes, all);
  for (const Check& check : plan.main.checks) test_if_known(check, known);
}

bool own_plan_takes(const Compiled& compiled, const Feed& feed) {
  Sizes sizes;
  return compiled.executable() && feed.optional.empty() && !refusal_of(*compiled.executable(), feed.shapes, sizes);
}

/// The engine's own plan, unless all the shapes are given and need another. Null if the shapes do not decide it.
std::shared_ptr<const Executable> plan_for(const Compiled& compiled, const std::map<std::string, Shape>& given) {
  const auto required =
      std::ranges::count_if(given, [&](const auto& entry) { return compiled.find_input(entry.first) >= 0; });
  if (required != std::ssize(compiled.inputs())) return required == std::ssize(given) ? compiled.executable() : nullptr;
  const Feed feed = compiled.feed_of(given);
  if (own_plan_takes(compiled, feed)) return compiled.executable();
  struct NeedsValues : std::exception {};
  return gated([&]() -> std::shared_ptr<const Executable> {
    try {
      return compiled.specialize([](int) -> const Tensor& { throw NeedsValues(); }, feed).executable;
    } catch (const NeedsValues&) {
      return nullptr;
    }
  });
}

}  // namespace

bool internal::built_plan_takes(const Engine& engine, const std::map<std::string, Shape>& inputs) {
  const Compiled& compiled = Internals::compiled(engine);
  return translated([&] { return own_plan_takes(compiled, compiled.feed_of(inputs)); });
}

std::map<std::string, ShapeRange> Engine::shape_ranges() const {
  return translated([&] {
    const Compiled& compiled = *state_->compiled;
    if (!compiled.executable()) {
      std::map<std::string, ShapeRange> ranges = compiled.image().options.shapes;
      for (const TensorInfo& input : compiled.inputs()) {
        const Shape shape = fixed_sizes(input);
        if (std::ranges::count(shape, -1) == 0) ranges.try_emplace(input.name, ShapeRange::fixed(shape));
      }
      return ranges;
    }
    const Plan& plan = compiled.executable()->plan();
    std::map<std::string, ShapeRange> ranges;
    for (const int input : plan.main.inputs) {
      const Buffer& buffer = plan.main.buffers[input];
      if (!is_bounded(buffer.type.shape)) continue;
      ShapeRange& range = ranges[buffer.name];
      range.opt = evaluate(buffer.type.shape, plan.options.typical_sizes);
      for (const Expr& dim : buffer.type.shape) {
        range.min.push_back(dim.range().min);
        range.max.push_back(dim.range().max);
      }
    }
    return ranges;
  });
}

std::map<std::string, Shape> Engine::output_shapes(const std::map<std::string, Shape>& inputs) const {
  return translated([&] {
    const Compiled& compiled = *state_->compiled;
    for (const auto& [name, shape] : inputs) {
      if (compiled.find_input(name) >= 0 || compiled.find_optional(name) != nullptr) continue;
      fail(Code::invalid_argument, Remedy{"the engine's inputs are " + names_text(compiled.inputs())}, "{} is no input",
           quote(name));
    }
    std::map<std::string, Shape> shapes;
    if (!compiled.executable()) {
      for (const TensorInfo& output : compiled.outputs()) {
        // No axes may also mean that the model does not declare them.
        shapes[output.name] = output.shape.empty() ? Shape{-1} : fixed_sizes(output);
      }
      return shapes;
    }
    const std::shared_ptr<const Executable> executable = plan_for(compiled, inputs);
    if (!executable) {
      for (const TensorInfo& output : compiled.outputs()) shapes[output.name] = {-1};
      return shapes;
    }
    const Program& main = executable->plan().main;
    const Sizes sizes = sizes_from(main, inputs);
    check_input_shapes(*executable, inputs, sizes);
    for (const int output : main.outputs) {
      Shape shape;
      for (const Expr& dim : main.buffers[output].type.shape) {
        shape.push_back(is_known(dim, sizes) ? evaluate(dim, sizes) : -1);
      }
      shapes[main.buffers[output].name] = std::move(shape);
    }
    return shapes;
  });
}

}  // namespace ingot
