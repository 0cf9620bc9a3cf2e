#include "backends/cuda/libraries/cudnn_attention.h"

#include <algorithm>

#include "backends/cuda/libraries/cudnn_api.h"
#include "backends/cuda/libraries/library.h"
#include "base/data_type.h"
#include "base/error.h"
#include "base/text.h"

namespace ingot::cuda {
namespace {

enum AttentionTensor : int64_t { q_id, k_id, v_id, out_id, scale_id };

CudnnDescriptor attention_tensor(int64_t id, DataType type, const Shape& shape, const Shape& strides) {
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(type))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, id == scale_id)
      .finalize();
}

CudnnDescriptor attention_operation([[maybe_unused]] const Step& step, [[maybe_unused]] const Sizes& sizes) {
#if CUDNN_VERSION >= 91400
  const auto tensor = [&](int64_t id, const View& view) {
    const Shape strides = evaluate(view.strides, sizes);
    const auto is_aligned = [](int64_t stride) { return stride > 0 && stride % 8 == 0; };
    if (byte_alignment(view, sizes) != 16 || !std::all_of(strides.begin(), strides.end() - 1, is_aligned)) {
      fail(Code::unsupported, "cuDNN's attention needs rows that are aligned to 16 bytes");
    }
    return attention_tensor(id, view.element, evaluate(view.shape, sizes), strides);
  };
  return CudnnDescriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, tensor(q_id, step.inputs[0]))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, tensor(k_id, step.inputs[1]))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, tensor(v_id, step.inputs[2]))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, tensor(out_id, step.outputs[0]))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
           attention_tensor(scale_id, DataType::float32, {1, 1, 1, 1}, {1, 1, 1, 1}))
      .finalize();
#else
  fail(Code::unsupported, "Ingot was compiled against a cuDNN without fused attention");
#endif
}

CudnnDescriptor compile_attention(cudnnHandle_t handle, const Step& step, const Sizes& sizes) {
  const CudnnDescriptor graph = operation_graph(handle, {attention_operation(step, sizes)});
  for (const CudnnDescriptor& config : suggested_configs(graph, CUDNN_HEUR_MODE_A)) {
    try {
      return execution_plan(handle, config);
    } catch (const Error& error) {
      if (error.code() != Code::unsupported) throw;
    }
  }
  fail(Code::unsupported, "cuDNN has no engine for this attention");
}

/// A plan takes long to compile. It stays with its pooled handle, which one queue uses at a time, and serves every
/// step of the same layout there.
CudnnDescriptor attention_plan(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes) {
  if (!is_at_typical_sizes(step, options, sizes)) fail(Code::unsupported, "cuDNN's attention is for the tuned sizes");
  std::string layout(to_string(step.outputs[0].element));
  for (const View& view : {step.inputs[0], step.inputs[1], step.inputs[2], step.outputs[0]}) {
    layout += fmt::format(" {} {} {}", shape_text(evaluate(view.shape, sizes)),
                          shape_text(evaluate(view.strides, sizes)), byte_alignment(view, sizes));
  }
  static auto* const mutex = new std::mutex;
  static auto* const plans = new std::map<std::pair<cudnnHandle_t, std::string>, CudnnDescriptor>;
  const std::pair key(cudnn_handle(queue), layout);
  const std::lock_guard lock(*mutex);
  if (!plans->contains(key)) plans->emplace(key, compile_attention(key.first, step, sizes));
  const CudnnDescriptor& plan = plans->at(key);
  if (static_cast<size_t>(plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) > options.workspace_limit) {
    fail(Code::unsupported, "cuDNN's attention needs more than the workspace limit");
  }
  return plan;
}

class CudnnAttentionLaunch final : public Launch {
 public:
  CudnnAttentionLaunch(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes)
      : queue_(queue),
        plan_(attention_plan(queue, step, options, sizes)),
        scale_(std::get<op::Attention>(step.work).scale) {}

  size_t workspace_bytes() const override { return plan_.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE); }

  void run(const Operands& operands) override {
    const int64_t ids[] = {q_id, k_id, v_id, out_id, scale_id};
    const void* const addresses[] = {operands.inputs[0], operands.inputs[1], operands.inputs[2], operands.outputs[0],
                                     &scale_};
    execute(queue_, plan_, ids, addresses, operands.workspace);
  }

 private:
  StreamQueue& queue_;
  CudnnDescriptor plan_;
  float scale_;
};

}  // namespace

std::vector<Tactic> cudnn_attention_candidates(StreamQueue& queue, const Step& step, const StepOptions& options) {
  const auto& how = std::get<op::Attention>(step.work);
  const int architecture = queue.gpu().hardware().architecture;
  const bool is_unmasked = how == op::Attention{how.scale};
  if (architecture < 80 || architecture == 90 || !is_unmasked || !is_half(step.outputs[0].element)) return {};
  try {
    attention_plan(queue, step, options, options.typical_sizes);
  } catch (const Error& error) {
    if (error.code() != Code::unsupported) throw;
    return {};
  }
  return {Tactic{"cudnn/attention"}};
}

std::unique_ptr<Routine> load_cudnn_attention(const Step& step, const StepOptions& options) {
  return std::make_unique<LibraryRoutine<CudnnAttentionLaunch>>(step, options);
}

}  // namespace ingot::cuda
