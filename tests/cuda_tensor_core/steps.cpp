#include "steps.h"

#include <cstring>

#include "backends/cuda/generate/generate.h"
#include "base/data_type.h"
#include "base/scalar.h"
#include "cuda_shim/shim.h"
#include "support/quantized.h"
#include "support/run_program.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

Tensor filled_with_nan(DataType type, const Shape& shape) {
  Tensor tensor(type, shape);
  std::memset(tensor.raw_data(), 0xff, tensor.byte_count());
  return tensor;
}

void add_epilogue_inputs(SampleStep& sample, const Epilogue& epilogue) {
  const View out = sample.step.outputs[0];
  if (epilogue.has_bias) sample.add_input(out.element, {out.shape.back()}, {}, true);
  if (epilogue.has_residual()) sample.add_input(out.element, out.shape);
}

}  // namespace

View SampleStep::add_input(DataType type, const Dims& shape, Dims strides, bool is_constant) {
  if (strides.empty()) strides = dense_strides(shape);
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count += evaluate((shape[axis] - 1) * strides[axis], sizes);
  if (evaluate(product(shape), sizes) == 0) count = 0;
  buffers.push_back(random_tensor(type, {count}, buffers.size()));
  return step.inputs.emplace_back(View{static_cast<int>(buffers.size()) - 1, type, shape, strides, 0, is_constant});
}

View SampleStep::add_output(DataType type, const Dims& shape, Dims strides) {
  step.outputs.push_back(add_input(type, shape, std::move(strides)));
  step.inputs.pop_back();
  buffers.back() = filled_with_nan(type, buffers.back().shape());
  return step.outputs.back();
}

SampleStep sample(const MatMulSpec& spec) {
  SampleStep result = {{op::MatMul{spec.epilogue}}, spec.sizes};
  result.add_input(spec.type, {spec.batches, spec.m, spec.k},
                   spec.transposes_a ? Dims{spec.m * spec.k, 1, spec.m} : Dims{});
  result.add_input(spec.type, {spec.batches, spec.k, spec.n}, spec.has_weights ? Dims{0, 1, spec.k} : Dims{},
                   spec.has_weights);
  result.add_output(spec.type, {spec.batches, spec.m, spec.n});
  add_epilogue_inputs(result, spec.epilogue);
  return result;
}

SampleStep sample(const ConvSpec& spec) {
  op::Conv how = {.groups = spec.groups, .transposed = spec.transposed, .epilogue = spec.epilogue};
  Dims weights = {spec.filters};
  Dims out = {spec.input[0]};
  for (size_t axis = 0; axis < spec.window.size(); ++axis) {
    const int64_t reach = (spec.window[axis] - 1) * spec.dilation;
    how.strides.push_back(spec.stride);
    how.dilations.push_back(spec.dilation);
    how.pads_begin.emplace_back(spec.pads_begin.empty() ? reach / 2 : spec.pads_begin[axis]);
    how.pads_end.emplace_back(spec.pads_end.empty() ? reach / 2 : spec.pads_end[axis]);
    const Expr extra = how.pads_begin[axis] + how.pads_end[axis] - reach;
    const Expr last = spec.input[axis + 1] - 1;
    out.push_back(1 + (spec.transposed ? last * spec.stride - extra : floor_div(last + extra, spec.stride)));
    weights.emplace_back(spec.window[axis]);
  }
  weights.push_back(floor_div(spec.input.back(), spec.groups));
  out.emplace_back(spec.filters);

  const auto widened_strides = [&](Dims shape) {
    shape.back() = shape.back() + spec.other_channels;
    return dense_strides(shape);
  };
  SampleStep result = {{how}, spec.sizes};
  result.add_input(spec.type, spec.input, widened_strides(spec.input));
  result.add_input(spec.type, weights, {}, true);
  result.add_output(spec.type, out, widened_strides(out));
  add_epilogue_inputs(result, spec.epilogue);
  return result;
}

SampleStep sample(const AttentionSpec& spec) {
  using Bias = AttentionSpec::Bias;
  SampleStep result = {{op::Attention{0.4F, spec.bias != Bias::none, spec.causal, spec.mask_limit}}, spec.sizes};
  const auto strides = [](int64_t heads, const Expr& tokens, int64_t size) {
    return Dims{tokens * heads * size, size, heads * size, 1};
  };
  result.add_input(spec.type, {spec.batches, spec.heads, spec.queries, spec.head_dim},
                   strides(spec.heads, spec.queries, spec.head_dim));
  for (const int64_t size : {spec.head_dim, spec.v_head_dim}) {
    result.add_input(spec.type, {spec.batches, spec.kv_heads, spec.keys, size},
                     strides(spec.kv_heads, spec.keys, size));
  }
  if (spec.bias == Bias::key_mask) {
    result.add_input(spec.bias_type, {spec.batches, spec.heads, spec.queries, spec.keys}, {spec.keys, 0, 0, 1});
  }
  if (spec.bias == Bias::full) {
    result.add_input(spec.bias_type, {spec.bias_period, spec.heads, spec.queries, spec.keys}, {}, true);
  }
  result.add_output(spec.type, {spec.batches, spec.heads, spec.queries, spec.v_head_dim},
                    strides(spec.heads, spec.queries, spec.v_head_dim));
  return result;
}

SampleStep quantized(SampleStep sample, DataType operand, DataType result, DataType residual) {
  Step& step = sample.step;
  auto* conv = std::get_if<op::Conv>(&step.work);
  Epilogue& epilogue = conv != nullptr ? conv->epilogue : std::get<op::MatMul>(step.work).epilogue;
  epilogue.quantized = true;
  epilogue.result = result;

  const auto retype = [&](View& view, DataType type) {
    view.element = type;
    sample.buffers[view.buffer] = random_quantized(type, sample.buffers[view.buffer].shape(), view.buffer);
  };
  retype(step.inputs[0], operand);
  retype(step.inputs[1], is_integer(operand) ? DataType::int8 : operand);
  retype(step.outputs[0], result);
  sample.buffers[step.outputs[0].buffer] = filled_with_nan(result, sample.buffers[step.outputs[0].buffer].shape());
  View last = step.inputs.back();
  step.inputs.resize(Epilogue::bias_input);

  const int64_t n = step.outputs[0].shape.back().offset();
  const int64_t k = sample.buffers[step.inputs[1].buffer].element_count() / n;
  for (const Tensor& term : quantized_epilogue_inputs(operand, residual, result, n, k)) {
    sample.add_input(DataType::float32, to_dims(term.shape()), {}, true);
    sample.buffers.back() = term;
  }
  if (epilogue.has_residual()) retype(step.inputs.emplace_back(std::move(last)), residual);
  return sample;
}

SampleStep rounding(SampleStep sample) {
  sample.allow_tf32 = true;
  return sample;
}

Sizes sizes_of(const Shape& values) {
  Sizes sizes;
  for (int id = 0; id < std::ssize(values); ++id) sizes.set(id, values[id]);
  return sizes;
}

cuda::KernelConfigs configs_of(const SampleStep& sample, const Target& target) {
  if (std::holds_alternative<op::Recurrent>(sample.step.work)) {
    return cuda::recurrent_configs(sample.step, {sample.sizes}, target);
  }
  const bool is_attention = std::holds_alternative<op::Attention>(sample.step.work);
  return (is_attention ? cuda::attention_configs : cuda::gemm_configs)(sample.step, sample.options(), target);
}

std::vector<cuda::Recipe> recipes_of(const std::vector<TacticTrial>& trials) {
  // So few multiprocessors that a persistent block gets several tiles of a small problem.
  Target few = cuda_target();
  few.multiprocessors = 2;
  std::vector<cuda::Recipe> recipes;
  for (const TacticTrial& trial : trials) {
    for (const std::string& tactic : trial.tactics) {
      const Target target = tactic.starts_with("wgmma") || tactic.starts_with("patch") ? few : cuda_target();
      recipes.push_back(cuda::recipe_named(configs_of(trial.sample, target), "ingot/" + tactic));
      cuda::append_tail(trial.sample.step, {trial.sample.sizes}, target, recipes.back());
    }
  }
  return recipes;
}

Tensor reference_output(const SampleStep& sample) {
  Program program = {.outputs = {sample.step.outputs.back().buffer}, .steps = {sample.step}};
  for (const Tensor& tensor : sample.buffers) {
    program.buffers.push_back({Buffer::Role::constant, {tensor.type(), to_dims(tensor.shape())}, "", tensor});
  }
  for (const View& view : sample.step.outputs) program.buffers[view.buffer].role = Buffer::Role::output;
  for (auto* views : {&program.steps[0].inputs, &program.steps[0].outputs}) {
    for (View& view : *views) {
      view.shape = with_sizes(view.shape, sample.sizes);
      view.strides = with_sizes(view.strides, sample.sizes);
    }
  }
  return run_program(program, {})[0];
}

void expect_tactics_match_reference(const std::vector<TacticTrial>& trials) {
  const HostRecipes host(recipes_of(trials));
  size_t next = 0;
  for (const TacticTrial& trial : trials) {
    const Tensor want = reference_output(trial.sample);
    // Two units in the last place.
    const bool is_recurrent = std::holds_alternative<op::Recurrent>(trial.sample.step.work);
    const DataType rounded = is_recurrent ? trial.sample.step.inputs[1].element : want.type();
    const double tolerance = rounded == DataType::float16 ? 2e-3 : rounded == DataType::bfloat16 ? 16e-3 : 1e-5;
    for (const std::string& tactic : trial.tactics) {
      SCOPED_TRACE(fmt::format("trial {} with {}", &trial - trials.data(), tactic));
      std::vector<Tensor> buffers = trial.sample.buffers;
      Tensor& got = buffers[trial.sample.step.outputs.back().buffer];
      got = filled_with_nan(want.type(), want.shape());
      host.run(next++, trial.sample.step, trial.sample.sizes, buffers);
      EXPECT_TRUE(within_a_step(got, want, tolerance));
    }
  }
}

}  // namespace ingot::test
