#include "engine/random_inputs.h"

#include <set>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/text.h"
#include "engine/signature.h"
#include "plan/fragments.h"

namespace ingot {
namespace {

/// For each buffer that a kernel takes subscripts from: the smallest extent that they index.
std::map<int, int64_t> index_bounds(const Program& main, const Sizes& sizes) {
  std::map<int, int64_t> bounds;
  for (const Step& step : main.steps) {
    const kernel::Kernel* fused = kernel_in(step);
    if (!fused || has_tail(step)) continue;
    std::vector<std::set<int>> sources(fused->body.size());
    for (size_t position = 0; position < fused->body.size(); ++position) {
      const auto& what = fused->body[position].what;
      if (const auto* load = std::get_if<kernel::Load>(&what)) {
        sources[position] = {step.inputs[load->input].buffer};
      } else if (const auto* apply = std::get_if<kernel::Apply>(&what)) {
        for (const int argument : apply->arguments) {
          sources[position].insert(sources[argument].begin(), sources[argument].end());
        }
      } else if (const auto* subscript = std::get_if<kernel::Subscript>(&what)) {
        const int64_t extent = is_known(subscript->extent, sizes) ? evaluate(subscript->extent, sizes) : 1;
        for (const int buffer : sources[subscript->value]) {
          int64_t& bound = bounds.try_emplace(buffer, extent).first->second;
          bound = std::min(bound, extent);
        }
      }
    }
  }
  return bounds;
}

Tensor random_input(const TensorInfo& input, const Shape& shape, std::optional<int64_t> bound,
                    const InputDistribution& distribution, std::mt19937_64& random) {
  Tensor tensor = uninitialized_tensor(input.type, shape);
  const bool is_mask = to_lower(input.name).find("mask") != std::string::npos;
  if (!bound && input.type == DataType::uint8 && !is_mask) bound = 256;
  if (bound && input.type != DataType::uint64) {
    bound = std::clamp<int64_t>(*bound - 1, 0, highest_of(input.type).integer()) + 1;
  }
  for (int64_t position = 0, count = tensor.element_count(); position < count; ++position) {
    Scalar value = 1;
    if (is_mask && distribution.has_padding && !shape.empty()) {
      value = 2 * (position % shape.back()) < shape.back();
    } else if (bound && !is_mask) {
      value = random() % std::clamp<int64_t>(*bound, 1, distribution.index_limit);
    } else if (is_float(input.type) && !is_mask) {
      value = distribution.floats(random);
    }
    set_element(tensor, position, value);
  }
  return tensor;
}

/// The tuned sizes, but for those that a known shape decides.
Sizes sizes_to_time(const Plan& plan, const std::map<std::string, Shape>& known) {
  Sizes sizes = plan.options.typical_sizes;
  for (const int input : plan.main.inputs) {
    const Buffer& buffer = plan.main.buffers[input];
    const auto found = known.find(buffer.name);
    if (found == known.end() || found->second.size() != buffer.type.shape.size()) continue;
    for (size_t axis = 0; axis < found->second.size(); ++axis) {
      if (const Atom* size = buffer.type.shape[axis].as_atom()) sizes.set(size->id, found->second[axis]);
    }
  }
  return sizes;
}

}  // namespace

Tensors complete_inputs(const Compiled& compiled, Tensors given, const std::map<std::string, ShapeRange>& shapes,
                        const InputDistribution& distribution) {
  std::map<std::string, Shape> known;
  for (const auto& [name, range] : shapes) {
    if (compiled.find_input(name) < 0) {
      fail(Code::invalid_argument, Remedy{"the inputs are " + names_text(compiled.inputs())},
           "--shape names {}, which is no input", quote(name));
    }
    known[name] = range.opt;
  }
  for (const auto& [name, tensor] : given) known[name] = tensor.shape();
  const auto is_given = [&](const TensorInfo& input) { return given.contains(input.name); };
  if (std::ranges::all_of(compiled.inputs(), is_given)) return given;
  if (!compiled.executable()) {
    fail(Code::invalid_argument, Remedy{"give each of " + names_text(compiled.inputs()) + " with --input"},
         "the graph depends on the values of its inputs, so they cannot be generated");
  }

  const Plan& plan = compiled.executable()->plan();
  const Sizes sizes = sizes_to_time(plan, known);
  const std::map<int, int64_t> bounds = index_bounds(plan.main, sizes);
  std::mt19937_64 random(distribution.seed);
  for (size_t position = 0; position < compiled.inputs().size(); ++position) {
    const TensorInfo& input = compiled.inputs()[position];
    if (given.contains(input.name)) continue;
    const int buffer = plan.main.inputs[position];
    const Shape shape =
        known.contains(input.name) ? known[input.name] : evaluate(plan.main.buffers[buffer].type.shape, sizes);
    const bool is_index = is_integer(input.type) && bounds.contains(buffer);
    given[input.name] =
        random_input(input, shape, is_index ? std::optional(bounds.at(buffer)) : std::nullopt, distribution, random);
  }
  return given;
}

}  // namespace ingot
