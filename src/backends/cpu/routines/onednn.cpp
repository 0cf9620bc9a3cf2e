#include "backends/cpu/routines/onednn.h"

#include <algorithm>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/routines/result.h"
#include "base/error.h"
#include "base/shape.h"

namespace ingot::cpu::onednn {
namespace {

using Description = dnnl::memory::desc;
constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto inference = dnnl::prop_kind::forward_inference;

const dnnl::engine& engine() {
  static const auto* const instance = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *instance;
}

/// Runs `work` on that many threads, restores the caller's setting, and turns oneDNN's errors into ours.
template <typename Work>
auto call_library(int threads, const Work& work) {
  if (!start_team(threads)) {
    fail(Code::out_of_memory, Remedy{"ask for fewer threads, or raise the limit on processes"},
         "the system cannot start {} threads", threads);
  }
  struct Restorer {
    int threads = omp_get_max_threads();
    ~Restorer() { omp_set_num_threads(threads); }
  } const restorer;
  omp_set_num_threads(threads);
  try {
    return work();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? Code::out_of_memory : Code::device_failure,
         Remedy{"build with --exclude-tactic 'onednn/*'"}, "oneDNN failed: {}", error.what());
  }
}

/// With a user scratchpad, a primitive may run on any thread, and on several at once.
dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return result;
}

/// Empty where oneDNN has no implementation. Version 3 has no separate operation descriptor.
template <typename Primitive, typename... Arguments>
dnnl::primitive_desc describe(const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return typename Primitive::primitive_desc(engine(), arguments..., attributes(), true);
#else
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes(), engine(), true);
#endif
}

Description strided(const Shape& shape, const Shape& strides) {
  return {shape, f32, strides};
}

Description any_layout(const Shape& shape) {
  return {shape, f32, dnnl::memory::format_tag::any};
}

/// A step's operands as they lie in memory, and the primitive for them.
struct Problem {
  Description x;
  Description weights;
  Description bias;
  Description result;
  dnnl::primitive_desc primitive;
};

/// A batch of matrices. Axes of size 1 get plausible strides, since oneDNN checks those too.
Description matrices(Shape shape, Shape strides) {
  if (strides[0] == 0) shape[0] = 1;
  if (shape[2] == 1) strides[2] = 1;
  if (shape[1] == 1) strides[1] = strides[2] == 1 ? shape[2] : 1;
  if (shape[0] == 1) strides[0] = std::max(shape[1] * strides[1], shape[2] * strides[2]);
  return strided(shape, strides);
}

Problem matmul_problem(const Step& step, const Sizes& sizes) {
  const auto describe_view = [&](const View& view) {
    return matrices(evaluate(view.shape, sizes), evaluate(view.strides, sizes));
  };
  Problem problem = {describe_view(step.inputs[0]), describe_view(step.inputs[1]), {}, describe_view(step.outputs[0])};
  const int64_t columns = evaluate(step.outputs[0].shape[2], sizes);
  if (std::get<op::MatMul>(step.work).epilogue.has_bias) problem.bias = strided({1, 1, columns}, {columns, columns, 1});
  Shape b = evaluate(step.inputs[1].shape, sizes);
  if (evaluate(step.inputs[1].strides[0], sizes) == 0) b[0] = 1;
  const Description weights = is_fixed(step.inputs[1]) ? any_layout(b) : problem.weights;
  problem.primitive = describe<dnnl::matmul>(problem.x, weights, problem.bias, problem.result);
  return problem;
}

Problem inner_product_problem(const Step& step, const Sizes& sizes) {
  const Shape a = evaluate(step.inputs[0].shape, sizes);
  const Shape b_strides = evaluate(step.inputs[1].strides, sizes);
  const int64_t rows = a[0] * a[1];
  const int64_t columns = evaluate(step.outputs[0].shape[2], sizes);
  Problem problem = {strided({rows, a[2]}, {a[2], 1}),
                     strided({columns, a[2]}, {b_strides[2], b_strides[1]}),
                     {},
                     strided({rows, columns}, {columns, 1})};
  if (std::get<op::MatMul>(step.work).epilogue.has_bias) problem.bias = strided({columns}, {1});
  problem.primitive = describe<dnnl::inner_product_forward>(inference, problem.x, any_layout({columns, a[2]}),
                                                            problem.bias, problem.result);
  return problem;
}

/// oneDNN numbers the channels as the second axis, wherever they lie in memory.
Shape channels_second(Shape sizes) {
  std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  return sizes;
}

Problem conv_problem(const Step& step, const Sizes& sizes) {
  const auto& conv = std::get<op::Conv>(step.work);
  const auto describe_view = [&](const View& view) {
    const Shape shape = evaluate(view.shape, sizes);
    return strided(channels_second(shape), channels_second(dense_strides(shape)));
  };
  const Shape plain = evaluate(step.inputs[1].shape, sizes);
  Shape shape = channels_second(plain);
  Shape strides = channels_second(dense_strides(plain));
  if (conv.groups > 1) {
    shape[0] /= conv.groups;
    strides.insert(strides.begin(), shape[0] * strides[0]);
    shape.insert(shape.begin(), conv.groups);
  }
  Problem problem = {describe_view(step.inputs[0]), strided(shape, strides), {}, describe_view(step.outputs[0])};
  if (conv.epilogue.has_bias) problem.bias = strided({plain[0]}, {1});

  const Shape before = evaluate(conv.pads_begin, sizes);
  const Shape after = evaluate(conv.pads_end, sizes);
  Shape gaps = conv.dilations;
  for (size_t axis = 0; axis < gaps.size(); ++axis) {
    gaps[axis] -= 1;
    if (before[axis] < 0 || after[axis] < 0) return problem;
  }
  const Description weights = any_layout(shape);
  problem.primitive =
      conv.transposed
          ? describe<dnnl::deconvolution_forward>(inference, dnnl::algorithm::deconvolution_direct, problem.x, weights,
                                                  problem.bias, problem.result, conv.strides, gaps, before, after)
          : describe<dnnl::convolution_forward>(inference, dnnl::algorithm::convolution_direct, problem.x, weights,
                                                problem.bias, problem.result, conv.strides, gaps, before, after);
  return problem;
}

Description layout_of_weights(const Problem& problem) {
  return problem.primitive.query_md(dnnl::query::weights_md, 0);
}

/// A primitive with memory objects of its own, which each run points at its operands.
class BoundPrimitive {
 public:
  explicit BoundPrimitive(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), stream_(engine()), scratchpad_bytes_(description.scratchpad_desc().get_size()) {
    add(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
  }

  void add(int role, const Description& description) {
    arguments_.push_back({role, memories_.emplace_back(description, engine(), nullptr).get()});
  }
  size_t scratchpad_bytes() const { return scratchpad_bytes_; }

  /// The scratchpad's address, and then one for each that was added.
  void run(std::initializer_list<const void*> addresses) {
    for (size_t i = 0; i < memories_.size(); ++i) memories_[i].set_data_handle(const_cast<void*>(addresses.begin()[i]));
    const auto count = static_cast<int>(arguments_.size());
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream_.get(), count, arguments_.data()),
                            "could not run a primitive");
    stream_.wait();
  }

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  size_t scratchpad_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

BoundPrimitive reorder_weights(const Problem& problem) {
  const Description packed = layout_of_weights(problem);
  BoundPrimitive reorder(dnnl::reorder::primitive_desc(engine(), problem.weights, engine(), packed, attributes()));
  reorder.add(DNNL_ARG_FROM, problem.weights);
  reorder.add(DNNL_ARG_TO, packed);
  return reorder;
}

class LibraryLaunch final : public Launch {
 public:
  /// `packed` is null unless the weights are fixed.
  LibraryLaunch(const Problem& problem, const void* packed, const ResultMatrices& result, Team team)
      : primitive_(problem.primitive),
        packed_(packed),
        result_(result.with_groups_joined()),
        rest_(result.epilogue()),
        team_(team) {
    primitive_.add(DNNL_ARG_SRC, problem.x);
    primitive_.add(DNNL_ARG_WEIGHTS, layout_of_weights(problem));
    primitive_.add(DNNL_ARG_DST, problem.result);
    if (rest_.has_bias) primitive_.add(DNNL_ARG_BIAS, problem.bias);
    rest_.has_bias = false;
    if (packed == nullptr && layout_of_weights(problem) != problem.weights) reorder_ = reorder_weights(problem);
    layout_.add(std::max(primitive_.scratchpad_bytes(), reorder_ ? reorder_->scratchpad_bytes() : 0));
    weights_offset_ = layout_.add(reorder_ ? layout_of_weights(problem).get_size() : 0);
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    call_library(team_.size(), [&] {
      const void* weights = packed_ != nullptr ? packed_ : operands.inputs[1];
      if (reorder_) {
        const void* reordered = part_at<std::byte>(operands.workspace, weights_offset_);
        reorder_->run({operands.workspace, weights, reordered});
        weights = reordered;
      }
      const void* bias = result_.epilogue().has_bias ? operands.inputs[Epilogue::bias_input] : nullptr;
      primitive_.run({operands.workspace, operands.inputs[0], weights, operands.outputs[0], bias});
    });
    if (rest_ != Epilogue()) finish(operands);
  }

 private:
  /// Our own loops do the rest of the epilogue, since oneDNN's activations lose NaN.
  void finish(const Operands& operands) const {
    team_.share_out(result_.rows(), [&](Share share) {
      for (int64_t batch = 0; batch < result_.batches(); ++batch) {
        Destination to = result_.destination(operands, batch).from(share.begin, 0);
        to.bias = nullptr;
        vector_loops().finish({to.result.data, to.result.stride}, share.end - share.begin, result_.columns(), to);
      }
    });
  }

  BoundPrimitive primitive_;
  std::optional<BoundPrimitive> reorder_;
  const void* packed_;
  ResultMatrices result_;
  Epilogue rest_;
  Team team_;
  WorkspaceLayout layout_;
  size_t weights_offset_ = 0;
};

class LibraryRoutine final : public Routine {
 public:
  LibraryRoutine(const LoadRequest& request, Form form)
      : step_(request.step), form_(form), fixed_weights_(is_fixed(step_.inputs[1]) ? request.constants[1] : nullptr) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const double multiply_adds = static_cast<double>(element_count(evaluate(step_.outputs[0].shape, sizes))) *
                                 static_cast<double>(evaluate(step_.inputs[0].shape.back(), sizes));
    const Team team = CpuQueue::of(queue).team_for(multiply_adds / 4);
    return call_library(team.size(), [&]() -> std::unique_ptr<Launch> {
      const std::optional<Problem> problem = make_problem(sizes);
      if (!problem || !problem->primitive) return nullptr;
      return std::make_unique<LibraryLaunch>(*problem, packed_weights(*problem), ResultMatrices(step_, sizes), team);
    });
  }

 private:
  std::optional<Problem> make_problem(const Sizes& sizes) const {
    try {
      if (form_ == Form::convolution) return conv_problem(step_, sizes);
      return form_ == Form::matmul ? matmul_problem(step_, sizes) : inner_product_problem(step_, sizes);
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_invalid_arguments || error.status == dnnl_unimplemented) return std::nullopt;
      throw;
    }
  }

  /// oneDNN picks a layout by the sizes and the threads. Each is packed once, and most steps need only one.
  const void* packed_weights(const Problem& problem) const {
    const Description layout = layout_of_weights(problem);
    if (fixed_weights_ == nullptr || layout == problem.weights) return fixed_weights_;
    const std::lock_guard lock(mutex_);
    for (const auto& [known, elements] : packed_) {
      if (known == layout) return elements.get();
    }
    const std::shared_ptr<void> elements = allocate_host(layout.get_size());
    BoundPrimitive reorder = reorder_weights(problem);
    reorder.run({allocate_host(reorder.scratchpad_bytes()).get(), fixed_weights_, elements.get()});
    packed_.emplace_back(layout, elements);
    return elements.get();
  }

  Step step_;
  Form form_;
  const void* fixed_weights_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<Description, std::shared_ptr<void>>> packed_;
};

}  // namespace

void start() {
  call_library(1, [] {
    dnnl::get_primitive_cache_capacity();
    // Its lists of implementations are made on first use.
    const Description square = strided({2, 2}, {2, 1});
    const dnnl::primitive first(describe<dnnl::matmul>(square, square, Description(), square));
  });
}

std::string version() {
  return fmt::format("{}.{}.{}", dnnl_version()->major, dnnl_version()->minor, dnnl_version()->patch);
}

const void* library_address() {
  return dnnl_version();
}

std::unique_ptr<Routine> load(const LoadRequest& request, Form form) {
  return std::make_unique<LibraryRoutine>(request, form);
}

}  // namespace ingot::cpu::onednn
