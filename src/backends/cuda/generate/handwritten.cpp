#include <algorithm>

#include "backends/cuda/generate/generate.h"
#include "backends/cuda/generate/schedule.h"
#include "base/text.h"
#include "kernel/body.h"

namespace ingot::cuda {
namespace {

constexpr int block_threads = 256;
constexpr int merge_ways = 8;    // As in sort.cuh.
constexpr int entry_bytes = 16;  // Of a SortEntry.
constexpr const char* line_scatter_tactic = "ingot/scatter_by_line";
constexpr const char* claim_scatter_tactic = "ingot/scatter_by_claims";
constexpr const char* part_scan_tactic = "ingot/scan_by_parts";
constexpr const char* block_scan_tactic = "ingot/scan_by_block";
constexpr const char* thread_scan_tactic = "ingot/scan_by_thread";

// Builds a kernel that passes its parameters on to a function in a header.
class Forwarder {
 public:
  Forwarder& input(int operand, DataType type) {
    return pointer("const " + element_type(type), {Address::Of::input, operand});
  }
  Forwarder& output(int operand, DataType type) { return pointer(element_type(type), {Address::Of::output, operand}); }
  Forwarder& scratch(const std::string& type, const Expr& offset) {
    return pointer(type, {Address::Of::workspace, 0, offset});
  }
  Forwarder& numbers(const Dims& values) {
    for (const Expr& value : values) add("i64", Integer{value, true});
    return *this;
  }
  Forwarder& text(std::string value) {
    passed_.push_back(std::move(value));
    return *this;
  }

  // The entry is named after the function, which may have template arguments.
  void call(const std::string& function, const Expr& blocks, Recipe& recipe) {
    writer_.line("release_next_kernel();");
    writer_.line("{}({});", function, join(passed_, ", "));
    const std::string entry = function.substr(0, function.find('<')) + "_kernel";
    Recipe alone;
    writer_.finish({.entry = entry, .grid = wrapped_grid(blocks), .threads = block_threads}, alone);
    if (std::ranges::count(recipe.calls, entry, &KernelCall::entry) == 0) recipe.source += alone.source;
    recipe.calls.push_back(alone.calls[0]);
  }

 private:
  Forwarder& pointer(const std::string& type, const Address& address) {
    add(type + "*", address);
    return *this;
  }
  void add(const std::string& type, const Argument& argument) {
    passed_.push_back(fmt::format("a{}", passed_.size()));
    writer_.parameter(type + " " + passed_.back(), argument);
  }

  KernelWriter writer_;
  std::vector<std::string> passed_;
};

Expr blocks_for(const Expr& threads) {
  return ceil_div(threads, block_threads);
}

// A shape as [outer, length, inner].
struct Lines {
  Lines(std::span<const Expr> shape, int axis)
      : count(product(shape.first(axis)) * product(shape.subspan(axis + 1))),
        length(shape[axis]),
        inner(product(shape.subspan(axis + 1))) {}

  Expr count;
  Expr length;
  Expr inner;
};

// Sorts the entries at the start of the workspace, moving them between its halves. Returns where they end up.
// There is a call for each pass that the longest row could need; those that a run does not need have no blocks.
Expr add_merges(const Expr& count, const Expr& length, const Expr& kept, Recipe& recipe) {
  const Expr half = count * entry_bytes;
  recipe.workspace_bytes = 2 * half;
  const int64_t longest = std::min(length.range().max, int64_t{1} << 36);  // More would not fit in any memory.
  Expr passes = 0;
  int side = 0;
  for (int64_t run = 1; run < longest; run *= merge_ways, side ^= 1) {
    const Expr is_needed = is_less(run, length);
    Forwarder()
        .scratch("SortEntry", half * side)
        .scratch("SortEntry", half * (side ^ 1))
        .numbers({count, length, run, kept})
        .call("merge_runs", blocks_for(count) * is_needed, recipe);
    passes = passes + is_needed;
  }
  return half * mod(passes, 2);
}

Recipe top_k_recipe(const op::TopK& top_k, const Step& step) {
  const DataType type = step.inputs[0].element;
  const Lines lines(step.inputs[0].shape, top_k.axis);
  const Expr count = lines.count * lines.length;
  const Expr& k = step.outputs[0].shape[top_k.axis];
  Recipe recipe = {.source = "#include \"sort.cuh\"\n"};
  Forwarder()
      .input(0, type)
      .scratch("SortEntry", 0)
      .numbers({count, lines.length, lines.inner})
      .call(fmt::format("make_entries<{}, {}>", element_type(type), top_k.largest), blocks_for(count), recipe);
  const Expr sorted = add_merges(count, lines.length, k, recipe);
  Forwarder()
      .scratch("SortEntry", sorted)
      .input(0, type)
      .output(0, type)
      .output(1, DataType::int64)
      .numbers({lines.count * k, lines.length, lines.inner, k})
      .call("take_first", blocks_for(lines.count * k), recipe);
  return recipe;
}

kernel::Kernel copy_kernel(const View& view) {
  const Expr count = product(view.shape);
  const Expr index = Expr::index(0, count);
  return {{count}, {}, {{kernel::Load{0, index}, view.element}, {kernel::Store{0, index, 0}, view.element}}};
}

// Stores the offset of each update's target.
kernel::Kernel target_kernel(const op::Scatter& scatter, const Step& step) {
  const Dims& shape = step.inputs[1].shape;
  const Expr index = flatten(identity_position(shape), shape);
  kernel::Body body;
  const Expr target = substitute(flatten(scatter.target, step.outputs[0].shape), [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::datum) return std::optional<Expr>();
    const Register value = body.add({kernel::Load{2 + atom.id, index}, DataType::int64});
    return std::optional(Expr::datum(body.add({kernel::Subscript{value, atom.right}, DataType::int64}), atom.right));
  });
  body.add({kernel::Store{0, index, body.add({kernel::Compute{target}, DataType::int64})}, DataType::int64});
  return {shape, {}, body.finish()};
}

// Updates that differ along an axis which the target repeats cannot collide. Such axes at either end number the lines.
Lines independent_lines(const op::Scatter& scatter, const Dims& shape) {
  const Position at = identity_position(shape);
  const auto is_apart = [&](size_t axis) {
    return shape[axis] == 1 || std::ranges::count(scatter.target, at[axis]) > 0;
  };
  size_t begin = 0, end = shape.size();
  while (begin < end && is_apart(begin)) ++begin;
  while (begin < end && is_apart(end - 1)) --end;
  const std::span axes(shape);
  return {Dims{product(axes.first(begin)), product(axes.subspan(begin, end - begin)), product(axes.subspan(end))}, 1};
}

// `targets` and `claims` are places in the workspace.
Recipe with_claims(Recipe recipe, const Step& step, const Expr& targets, const Expr& claims) {
  const DataType type = step.outputs[0].element;
  const Expr count = product(step.inputs[1].shape), elements = product(step.outputs[0].shape);
  recipe.workspace_bytes = claims + elements * int64_t{sizeof(uint64_t)};
  Forwarder().scratch("u64", claims).numbers({elements}).call("clear_claims", blocks_for(elements), recipe);
  Forwarder()
      .scratch("i64", targets)
      .scratch("u64", claims)
      .numbers({count, elements})
      .call("make_claims", blocks_for(count), recipe);
  Forwarder()
      .scratch("u64", claims)
      .input(0, type)
      .input(1, type)
      .output(0, type)
      .numbers({elements})
      .call(fmt::format("apply_claims<{}>", element_type(type)), blocks_for(elements), recipe);
  return recipe;
}

// Updates to one element must take effect in order, and floats must add up the same in every run. So there are no
// float atomics: the updates are sorted by their targets, or a warp takes those of a line in order.
Recipe scatter_recipe(const op::Scatter& scatter, const Step& step, const StepOptions& options, const Target& target) {
  const DataType type = step.outputs[0].element;
  const Expr count = product(step.inputs[1].shape);
  Recipe recipe = {.source = "#include \"sort.cuh\"\n"};
  const bool claims = step.tactic.name == claim_scatter_tactic;
  if (!claims) append_renamed(kernel_recipe(copy_kernel(step.inputs[0]), step, options, target), "copy_", recipe);

  Step locating = step;
  locating.outputs = {{.element = DataType::int64, .shape = step.inputs[1].shape}};
  Recipe targets = kernel_recipe(target_kernel(scatter, step), locating, options, target);
  redirect(targets, Address::Of::output, 0, {Address::Of::workspace, 0, count * entry_bytes});
  append_renamed(std::move(targets), "locate_", recipe);
  const Expr targets_end = count * (entry_bytes + int64_t{sizeof(int64_t)});
  if (claims) return with_claims(std::move(recipe), step, count * entry_bytes, targets_end);

  const std::string reduction = scatter.combine ? reduction_type(*scatter.combine) : "Replace";
  if (step.tactic.name == line_scatter_tactic) {
    const Lines lines = independent_lines(scatter, step.inputs[1].shape);
    recipe.workspace_bytes = targets_end;
    Forwarder()
        .scratch("i64", count * entry_bytes)
        .input(1, type)
        .output(0, type)
        .numbers({lines.count, lines.length, lines.inner, product(step.outputs[0].shape)})
        .call(fmt::format("apply_by_line<{}, {}>", element_type(type), reduction), blocks_for(lines.count * 32),
              recipe);
    return recipe;
  }
  Forwarder()
      .scratch("i64", count * entry_bytes)
      .scratch("SortEntry", 0)
      .numbers({count, count, 1})
      .call("make_entries<i64, false>", blocks_for(count), recipe);
  const Expr sorted = add_merges(count, count, count, recipe);
  Forwarder()
      .scratch("SortEntry", sorted)
      .input(1, type)
      .output(0, type)
      .numbers({count, product(step.outputs[0].shape)})
      .call(fmt::format("apply_updates<{}, {}>", element_type(type), reduction), blocks_for(count), recipe);
  return recipe;
}

Recipe scan_recipe(const op::Scan& scan, const Step& step) {
  const DataType type = step.outputs[0].element;
  const Lines lines(step.outputs[0].shape, scan.axis);
  const int team = step.tactic.name == thread_scan_tactic ? 1 : block_threads;
  const std::string identity = literal_text(identity_of(scan.reduction, type), type);
  const std::string how = fmt::format("<{}, {}, {}, {}, {}>", element_type(type), reduction_type(scan.reduction),
                                      scan.exclusive, scan.reverse, team);
  Recipe recipe = {.source = "#include \"scan.cuh\"\n"};
  if (step.tactic.name != part_scan_tactic) {
    Forwarder()
        .input(0, type)
        .output(0, type)
        .numbers({lines.count, lines.length, lines.inner})
        .text(identity)
        .call("scan_lines" + how, blocks_for(lines.count * team), recipe);
    return recipe;
  }
  constexpr int64_t shortest_part = 2048, most_parts = 256;
  const Expr parts = min(max(ceil_div(lines.length, shortest_part), 1), most_parts), blocks = lines.count * parts;
  const Dims sizes = {lines.count, lines.length, lines.inner, parts};
  const std::string total = fmt::format("Widened<{}>", element_type(type));
  recipe.workspace_bytes = blocks * int64_t{sizeof(int64_t)};
  Forwarder().input(0, type).scratch(total, 0).numbers(sizes).text(identity).call("total_parts" + how, blocks, recipe);
  Forwarder().input(0, type).output(0, type).scratch(total, 0).numbers(sizes).text(identity).call("scan_parts" + how,
                                                                                                  blocks, recipe);
  return recipe;
}

Recipe nms_recipe(const Step& step) {
  const Dims& shape = step.outputs[0].shape;
  Recipe recipe = {.source = "#include \"nms.cuh\"\n"};
  Forwarder()
      .input(0, DataType::float32)
      .input(1, DataType::boolean)
      .input(2, DataType::float32)
      .input(3, DataType::int64)
      .output(0, DataType::boolean)
      .numbers(shape)
      .call("suppress_boxes", shape[0], recipe);
  return recipe;
}

std::vector<std::string> scatter_tactics(const op::Scatter& scatter, const Step& step, const StepOptions& options) {
  // A few long lines leave the GPU idle.
  const Lines lines = independent_lines(scatter, step.inputs[1].shape);
  const bool is_serial = lines.length.range().max > 1024 && typical_value(lines.count, options) < 32;
  std::vector<std::string> tactics = {line_scatter_tactic, "ingot/scatter"};
  if (is_serial) std::ranges::reverse(tactics);
  // Claims take memory for each element of the result.
  const bool is_dense = typical_value(product(step.outputs[0].shape), options) <=
                        8 * typical_value(product(step.inputs[1].shape), options);
  if (!scatter.combine) tactics.insert(is_serial && is_dense ? tactics.begin() : tactics.end(), claim_scatter_tactic);
  return tactics;
}

std::vector<std::string> handwritten_tactics(const Step& step, const StepOptions& options, const Target& target) {
  if (const auto* scatter = std::get_if<op::Scatter>(&step.work)) return scatter_tactics(*scatter, step, options);
  if (std::holds_alternative<op::TopK>(step.work)) return {"ingot/top_k"};
  if (std::holds_alternative<op::NonMaxSuppression>(step.work)) return {"ingot/nms"};
  const auto* scan = std::get_if<op::Scan>(&step.work);
  if (scan == nullptr) return {};
  const Lines lines(step.outputs[0].shape, scan->axis);
  const bool lines_are_few = typical_value(lines.count, options) < 32 * target.multiprocessors;
  const auto length = typical_value(lines.length, options);
  if (typical_value(lines.count, options) < target.multiprocessors && length > 4096) {
    return {part_scan_tactic, block_scan_tactic, thread_scan_tactic};
  }
  if (lines_are_few && length > 32) return {block_scan_tactic, thread_scan_tactic};
  return {thread_scan_tactic, block_scan_tactic};
}

Recipe handwritten_recipe(const Step& step, const StepOptions& options, const Target& target) {
  if (const auto* scatter = std::get_if<op::Scatter>(&step.work))
    return scatter_recipe(*scatter, step, options, target);
  if (const auto* top_k = std::get_if<op::TopK>(&step.work)) return top_k_recipe(*top_k, step);
  if (const auto* scan = std::get_if<op::Scan>(&step.work)) return scan_recipe(*scan, step);
  return nms_recipe(step);
}

}  // namespace

const KernelFamily handwritten_kernels = {handwritten_tactics, handwritten_recipe};

}  // namespace ingot::cuda
