#include "lower/lower.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/overloaded.h"
#include "graph/decompose.h"
#include "graph/inspect.h"
#include "graph/rewrite.h"
#include "kernel/cost.h"
#include "kernel/fuse.h"
#include "lower/attention_bias.h"
#include "lower/counted_loops.h"
#include "lower/layouts.h"
#include "lower/order.h"
#include "lower/siblings.h"
#include "lower/tails.h"
#include "lower/views.h"
#include "plan/plain_kernels.h"
#include "reference/strided_copy.h"

namespace ingot {
namespace lowering {
namespace {

constexpr kernel::Time end_of_program = std::numeric_limits<kernel::Time>::max() - 1;

Graph expand_composites(const Graph& graph) {
  return Rewriter::run(graph, [](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    if (const auto* softmax = std::get_if<op::Softmax>(&node.op)) {
      return Values{decompose(rewriter.builder(), *softmax, rewriter[node.inputs[0]])};
    }
    if (const auto* normalize = std::get_if<op::Normalize>(&node.op)) {
      return Values{decompose(rewriter.builder(), *normalize, rewriter[node.inputs[0]])};
    }
    if (const auto* quantize = std::get_if<op::Quantize>(&node.op)) {
      return Values{decompose(rewriter.builder(), *quantize, rewriter.inputs_of(node))};
    }
    if (const auto* dequantize = std::get_if<op::Dequantize>(&node.op)) {
      return Values{decompose(rewriter.builder(), *dequantize, rewriter.inputs_of(node))};
    }
    if (const auto* unpack = std::get_if<op::Unpack>(&node.op)) {
      return Values{decompose(rewriter.builder(), *unpack, rewriter.inputs_of(node))};
    }
    if (const auto* attention = std::get_if<op::Attention>(&node.op); attention != nullptr && !is_heavy(node)) {
      return Values{decompose(rewriter.builder(), *attention, rewriter.inputs_of(node))};
    }
    return std::nullopt;
  });
}

class Lowerer {
 public:
  Lowerer(const Graph& graph, Device::Kind device)
      : graph_(graph),
        device_(device),
        uses_(graph.uses()),
        epochs_(size_epochs(graph)),
        layouts_(choose_layouts(graph, uses_)),
        buffers_(graph.value_count(), -1),
        transposed_buffers_(graph.value_count(), -1) {}

  Program run() {
    program_.checks = graph_.checks();
    for (const Value input : graph_.inputs()) {
      program_.inputs.push_back(add_buffer({Buffer::Role::input, input.type(), input.as<op::Input>()->name}));
      buffers_[input.id()] = program_.inputs.back();
    }
    for (const Output& output : graph_.outputs()) add_output(output);
    for (const Node& node : graph_.nodes()) {
      const bool is_given = std::holds_alternative<op::Input>(node.op) || std::holds_alternative<op::Constant>(node.op);
      if (std::holds_alternative<op::Reinterpret>(node.op)) {
        add_byte_copy(node);
      } else if (!is_given && !kernel::is_generated(node)) {
        add_step(node);
      }
    }
    for (kernel::FusedKernel& fused : kernel::fuse(graph_, layouts_, needs_)) add_kernel(std::move(fused));

    std::ranges::stable_sort(tasks_, {}, &Task::time);
    for (Task& task : tasks_) {
      task.trips ? append_unrolled(program_, task.step, *task.trips) : program_.steps.push_back(std::move(task.step));
    }
    if (device_ == Device::Kind::cuda) inline_attention_biases(program_);
    join_sibling_kernels(program_);
    if (device_ == Device::Kind::cuda) attach_tails(program_);
    order_steps(program_);
    return std::move(program_);
  }

 private:
  struct Task {
    Step step;
    kernel::Time time = 0;
    std::optional<int64_t> trips = {};  ///< Of a loop to unroll.
  };

  int add_buffer(Buffer buffer) {
    program_.buffers.push_back(std::move(buffer));
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  /// `view`, on the buffer of `owner`.
  View on_buffer_of(Value owner, View view) {
    const auto* constant = owner.as<op::Constant>();
    int& buffer = buffers_[owner.id()];
    if (buffer < 0) {
      buffer = add_buffer(constant != nullptr ? Buffer{Buffer::Role::constant, owner.type(), {}, constant->value}
                                              : Buffer{Buffer::Role::temporary, owner.type()});
    }
    view.buffer = buffer;
    view.is_constant = constant != nullptr;
    return view;
  }

  View whole_buffer_of(Value owner) { return on_buffer_of(owner, dense_view(0, owner.type())); }

  /// Where the elements of a Reindex already lie, once its input is in memory.
  std::optional<kernel::Location> location_through(Value value) const {
    const auto* reindex = value.as<op::Reindex>();
    if (reindex == nullptr || !reindex->guards.empty() || layouts_.is_placed(value)) return std::nullopt;
    const kernel::Location source = layouts_.of(value.input(0));
    if (!layouts_.is_placed(value.input(0)) && is_reshape(value)) return {{source.owner, kernel::dense_offset(value)}};
    return kernel::Location{source.owner, at_position(source.offset, reindex->source)};
  }

  /// The value that is stored straight into an output's buffer, if any can be.
  Value writer_of_output(Value output) const {
    const auto is_available = [&](Value value) {
      return buffers_[value.id()] < 0 && value.as<op::Constant>() == nullptr;
    };
    if (const auto location = location_through(output)) {
      const Value source = output.input(0);
      if (location->owner == source && location->offset == kernel::dense_offset(output) && is_available(source) &&
          product(source.shape()) == product(output.shape()) &&
          epochs_[source.node().id] == epochs_[output.node().id]) {
        return source;
      }
    }
    return is_available(output) ? output : Value();
  }

  void add_output(const Output& output) {
    const int buffer = add_buffer({Buffer::Role::output, output.value.type(), output.name});
    program_.outputs.push_back(buffer);
    if (const Value writer = writer_of_output(output.value)) {
      buffers_[writer.id()] = buffer;
      needs_.push_back({writer, end_of_program});
      return;
    }
    needs_.push_back({output.value, end_of_program});
    kernel::FusedKernel copy = kernel::copy_kernel(output.value, layouts_);
    copy.time = end_of_program;
    add_kernel(std::move(copy));
    tasks_.back().step.outputs = {dense_view(buffer, output.value.type())};
  }

  View transposed_weights(const Node& matmul, Value weights) {
    int& buffer = transposed_buffers_[weights.id()];
    if (buffer < 0) {
      const Tensor tensor = reference::transposed_matrices(weights.as<op::Constant>()->value);
      buffer = add_buffer({Buffer::Role::constant, {tensor.type(), to_dims(tensor.shape())}, {}, tensor});
    }
    View view = *view_for(matmul, 1, weights, layouts_.of(weights).offset);
    view.buffer = buffer;
    view.is_constant = true;
    view.strides[1] = 1;
    view.strides[2] = view.shape[1];
    return view;
  }

  /// A small slice of a generated value is cheaper to compute alone than as a view of the whole value.
  bool is_better_computed(Value reindex) const {
    const Value source = reindex.input(0);
    return kernel::is_generated(source.node()) && uses_.sole_reader(source) != nullptr && !layouts_.is_placed(source) &&
           kernel::estimated_count(reindex.shape()) < kernel::estimated_count(source.shape());
  }

  /// Copies a cache to the buffer in which its step updates it. Padding is part of that copy.
  View carry_state(Value cache, Value updated, kernel::Time time) {
    const Position at = identity_position(cache.shape());
    const auto* padding = cache.as<op::Reindex>();
    const bool pads = padding != nullptr && padding->source == at && padding->fill.real() == 0;
    const Value source = pads ? cache.input(0) : cache;
    const kernel::Location from = layouts_.of(source);
    const kernel::Load load = {0, at_position(from.offset, at), pads ? padding->guards : std::vector<Expr>()};
    const std::vector<kernel::Instruction> body = {{load, cache.element()},
                                                   {kernel::Store{0, kernel::dense_offset(cache), 0}, cache.element()}};
    Step step = {.work = kernel::simplify({cache.shape(), {}, body}),
                 .inputs = {whole_buffer_of(from.owner)},
                 .outputs = {whole_buffer_of(updated)},
                 .origin = updated.node().origin,
                 .carries_state = true};
    tasks_.push_back({std::move(step), time});
    needs_.push_back({source, time});
    return whole_buffer_of(updated);
  }

  void add_operand(Task& task, const Node& node, int slot) {
    Value value = node.inputs[slot];
    using Cached = op::CachedAttention;
    if (std::holds_alternative<Cached>(node.op) && (slot == Cached::key_cache || slot == Cached::value_cache)) {
      task.step.inputs.push_back(carry_state(value, node.output(slot - Cached::key_cache + 1), task.time));
      return;
    }
    if (device_ == Device::Kind::cuda && slot == 1 && is_heavy(node) && std::holds_alternative<op::MatMul>(node.op) &&
        value.as<op::Constant>() != nullptr) {
      task.step.inputs.push_back(transposed_weights(node, value));
      return;
    }
    auto location = location_through(value);
    auto view =
        location && !is_better_computed(value) ? view_for(node, slot, location->owner, location->offset) : std::nullopt;
    if (view) {
      value = value.input(0);
    } else {
      location = layouts_.of(value);
      view = view_for(node, slot, location->owner, location->offset);
      ensure(view.has_value(), "a value lies where its readers can reach it");
    }
    task.step.inputs.push_back(on_buffer_of(location->owner, *view));
    needs_.push_back({value, task.time});
  }

  Work work_of(const Node& node) const {
    const auto lowered = [&](const auto& graph) { return std::make_shared<Program>(lower(*graph, device_)); };
    return std::visit(Overloaded{
                          [&](const op::If& branch) -> Work {
                            return Branch{lowered(branch.then_branch), lowered(branch.else_branch)};
                          },
                          [&](const op::Loop& loop) -> Work { return Repeat{lowered(loop.body), loop.carried}; },
                          [&]<typename Kind>([[maybe_unused]] const Kind& kind) -> Work {
                            if constexpr (std::is_convertible_v<Kind, Work>) return kind;
                            fail(Code::internal, "no step does a {}", name_of(node.op));
                          },
                      },
                      node.op);
  }

  void add_step(const Node& node) {
    Task task = {.step = {.work = work_of(node), .defines = node.defines, .origin = node.origin},
                 .time = kernel::time_of(node)};
    if (device_ == Device::Kind::cuda) task.trips = counted_trips(node);
    for (int slot = 0; slot < node.inputs.size(); ++slot) add_operand(task, node, slot);

    Step& step = task.step;
    const bool is_matmul = std::holds_alternative<op::MatMul>(node.op);
    for (int slot = 0; slot < node.outputs.size(); ++slot) {
      const Value value = node.output(slot);
      const kernel::Location location = layouts_.of(value);
      step.outputs.push_back(
          slot == 0 ? on_buffer_of(location.owner, *view_for(node, result_slot, location.owner, location.offset))
                    : whole_buffer_of(value));
    }
    if (is_matmul) merge_batches(step);
    if ((is_matmul || std::holds_alternative<op::Conv>(node.op)) && !is_heavy(node)) {
      step.work = contraction_kernel(step);
    }
    tasks_.push_back(std::move(task));
  }

  void add_byte_copy(const Node& node) {
    const Value from = node.inputs[0];
    const Type bytes = {DataType::uint8, {ceil_div(product(from.shape()) * bits_of(from.element()), 8)}};
    const Expr offset = Expr::index(0, bytes.shape[0]);
    const std::vector<kernel::Instruction> body = {{kernel::Load{0, offset}, bytes.element},
                                                   {kernel::Store{0, offset, 0}, bytes.element}};
    Step step = {.work = kernel::simplify({bytes.shape, {}, body}),
                 .inputs = {on_buffer_of(from, dense_view(0, bytes))},
                 .outputs = {on_buffer_of(node.output(), dense_view(0, bytes))},
                 .origin = node.origin};
    tasks_.push_back({std::move(step), kernel::time_of(node)});
    needs_.push_back({from, kernel::time_of(node)});
  }

  void add_kernel(kernel::FusedKernel fused) {
    Step step = {.work = std::move(fused.kernel), .origin = fused.origin};
    for (const Value owner : fused.inputs) step.inputs.push_back(whole_buffer_of(owner));
    for (const Value owner : fused.outputs) step.outputs.push_back(whole_buffer_of(owner));
    tasks_.push_back({std::move(step), fused.time});
  }

  const Graph& graph_;
  Device::Kind device_;
  const Uses& uses_;
  std::vector<int> epochs_;
  kernel::Layouts layouts_;

  std::vector<int> buffers_;  ///< By owner.
  std::vector<int> transposed_buffers_;
  std::vector<kernel::Need> needs_;
  std::vector<Task> tasks_;
  Program program_;
};

}  // namespace
}  // namespace lowering

Program lower(const Graph& graph, Device::Kind device) {
  const Graph expanded = lowering::expand_composites(graph);
  return lowering::Lowerer(expanded, device).run();
}

}  // namespace ingot
