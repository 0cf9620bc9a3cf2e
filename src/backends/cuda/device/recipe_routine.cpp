#include "backends/cuda/device/recipe_routine.h"

#include <algorithm>
#include <array>

#include "backends/cuda/device/stream_queue.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace ingot::cuda {
namespace {

/// An `Address` at known sizes.
struct ResolvedAddress {
  Address::Of of = Address::Of::input;
  int operand = 0;
  int64_t byte_offset = 0;

  ResolvedAddress(const Address& address, const Sizes& sizes)
      : of(address.of), operand(address.operand), byte_offset(evaluate(address.byte_offset, sizes)) {}

  CUdeviceptr in(const Operands& operands) const {
    if (of == Address::Of::workspace) return device_address(operands.workspace) + byte_offset;
    return device_address(of == Address::Of::input ? operands.inputs[operand] : operands.outputs[operand]) +
           byte_offset;
  }
};

/// A `TensorMap` at known sizes.
class TensorMapLayout {
 public:
  TensorMapLayout(const TensorMap& map, const Sizes& sizes)
      : address_(map.address, sizes),
        rank_(map.shape.size()),
        is_im2col_(!map.lower_corner.empty()),
        swizzle_(map.swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                 : map.swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                 : map.swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                           : CU_TENSOR_MAP_SWIZZLE_NONE) {
    ensure(rank_ <= most_axes, "a tensor map has at most five axes");
    const auto value = [&](const Expr& e) { return evaluate(e, sizes); };
    std::ranges::transform(map.shape, shape_.begin(), value);
    std::ranges::transform(map.byte_strides, byte_strides_.begin(), value);
    std::ranges::transform(map.box, box_.begin(), value);
    std::ranges::copy(map.steps, steps_.begin());
    std::ranges::copy(map.lower_corner, lower_corner_.begin());
    std::ranges::copy(map.upper_corner, upper_corner_.begin());
    if (map.rounds_to_tf32) {
      type_ = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
      shape_[0] /= 2;
      box_[0] /= 2;
    }
  }

  void* encode(const Operands& operands) {
    constexpr auto interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
    constexpr auto promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    constexpr auto zero_fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
    auto* address = reinterpret_cast<void*>(address_.in(operands));
    const CUresult result =
        !is_im2col_
            ? driver().cuTensorMapEncodeTiled(&descriptor_, type_, rank_, address, shape_.data(), byte_strides_.data(),
                                              box_.data(), steps_.data(), interleave, swizzle_, promotion, zero_fill)
            : driver().cuTensorMapEncodeIm2col(&descriptor_, type_, rank_, address, shape_.data(), byte_strides_.data(),
                                               lower_corner_.data(), upper_corner_.data(), box_[0], box_[1],
                                               steps_.data(), interleave, swizzle_, promotion, zero_fill);
    check(result, "encode a TMA descriptor");
    return &descriptor_;
  }

 private:
  static constexpr size_t most_axes = 5;

  CUtensorMap descriptor_ = {};
  ResolvedAddress address_;
  size_t rank_;
  bool is_im2col_;
  std::array<cuuint64_t, most_axes> shape_ = {}, byte_strides_ = {};
  std::array<cuuint32_t, most_axes> box_ = {}, steps_ = {1, 1, 1, 1, 1};
  std::array<int, most_axes> lower_corner_ = {}, upper_corner_ = {};
  CUtensorMapSwizzle swizzle_;
  CUtensorMapDataType type_ = CU_TENSOR_MAP_DATA_TYPE_UINT16;
};

struct FaultCode {};

/// One kernel parameter: where its value comes from, and room for that value. It is small, since each new shape makes
/// thousands.
struct Parameter {
  std::variant<int64_t, ResolvedAddress, FaultCode, std::unique_ptr<TensorMapLayout>, Repetition, Backwards> source;
  int64_t word = 0;  // Narrow integers read its low bytes.

  void* update(const Operands& operands, int64_t repetition, bool backwards) {
    const auto hold = [&](int64_t value) -> void* { return &(word = value); };
    return std::visit(
        Overloaded{hold,
                   [&](const ResolvedAddress& address) { return hold(static_cast<int64_t>(address.in(operands))); },
                   [&](FaultCode) { return hold(operands.fault_code); }, [&](Repetition) { return hold(repetition); },
                   [&](Backwards) { return hold(backwards ? 1 : 0); },
                   [&](const std::unique_ptr<TensorMapLayout>& layout) { return layout->encode(operands); }},
        source);
  }
};

int64_t checked_integer(const Integer& integer, const Sizes& sizes) {
  const int64_t value = evaluate(integer.value, sizes);
  if (!integer.is_wide && value != static_cast<int32_t>(value)) {
    fail(Code::invalid_argument, Remedy{"use smaller shapes"}, "the size {} is too large for this step's tactic",
         value);
  }
  return value;
}

/// A `KernelCall` at known sizes.
class PreparedCall {
 public:
  PreparedCall(const StreamQueue& queue, CUfunction function, const KernelCall& call, const Sizes& sizes)
      : function_(function), repeats_(evaluate(call.repeats, sizes)) {
    const auto extent = [&](const Expr& e) { return static_cast<unsigned>(checked_integer({e}, sizes)); };
    config_.gridDimX = extent(call.grid[0]);
    config_.gridDimY = extent(call.grid[1]);
    config_.gridDimZ = extent(call.grid[2]);
    config_.blockDimX = call.threads;
    config_.blockDimY = config_.blockDimZ = 1;
    config_.sharedMemBytes = extent(call.shared_bytes);

    if (queue.gpu().hardware().architecture >= 90) {
      add_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
    }
    if (call.cluster > 1) {
      add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {static_cast<unsigned>(call.cluster), 1, 1};
    }
    parameters_.reserve(call.arguments.size() + 1);
    for (const Argument& argument : call.arguments) {
      std::visit(Overloaded{[&](const Address& address) { parameters_.push_back({ResolvedAddress(address, sizes)}); },
                            [&](const Integer& integer) { parameters_.push_back({checked_integer(integer, sizes)}); },
                            [&](const TensorMap& map) {
                              parameters_.push_back({std::make_unique<TensorMapLayout>(map, sizes)});
                            },
                            [&](Repetition repetition) { parameters_.push_back({repetition}); },
                            [&](Backwards backwards) {
                              parameters_.push_back({backwards});
                              can_go_backwards_ = true;
                            },
                            [&](FaultSlot) {
                              parameters_.push_back({static_cast<int64_t>(queue.fault_address())});
                              parameters_.push_back({FaultCode{}});
                            }},
                 argument);
    }
    values_.resize(parameters_.size());
  }

  void launch(StreamQueue& queue, const Operands& operands) {
    const bool backwards = queue.next_direction(can_go_backwards_);
    config_.hStream = queue.stream();
    config_.attrs = attributes_.data();
    config_.numAttrs = attributes_.size();
    for (int64_t repetition = 0; repetition < repeats_; ++repetition) {
      for (size_t i = 0; i < parameters_.size(); ++i)
        values_[i] = parameters_[i].update(operands, repetition, backwards);
      check(driver().cuLaunchKernelEx(&config_, function_, values_.data(), nullptr), "launch a kernel");
    }
  }

 private:
  CUlaunchAttributeValue& add_attribute(CUlaunchAttributeID id) {
    attributes_.emplace_back().id = id;
    return attributes_.back().value;
  }

  CUfunction function_;
  int64_t repeats_;
  bool can_go_backwards_ = false;
  CUlaunchConfig config_ = {};
  std::vector<CUlaunchAttribute> attributes_;
  std::vector<Parameter> parameters_;
  std::vector<void*> values_;
};

class RecipeLaunch final : public Launch {
 public:
  RecipeLaunch(StreamQueue& queue, std::vector<PreparedCall> calls, size_t workspace_bytes)
      : queue_(queue), calls_(std::move(calls)), workspace_bytes_(workspace_bytes) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }
  void run(const Operands& operands) override {
    for (PreparedCall& call : calls_) call.launch(queue_, operands);
  }

 private:
  StreamQueue& queue_;
  std::vector<PreparedCall> calls_;
  size_t workspace_bytes_;
};

class RecipeRoutine final : public Routine {
 public:
  RecipeRoutine(Gpu& gpu, Recipe recipe, const Bytes& cubin)
      : calls_(std::move(recipe.calls)), workspace_bytes_(recipe.workspace_bytes), module_(gpu.load_module(cubin)) {
    const ContextScope scope(gpu.context());
    for (const KernelCall& call : calls_) {
      CUfunction& function = functions_.emplace_back();
      check(driver().cuModuleGetFunction(&function, module_->get(), call.entry.c_str()), "find a kernel");
      if (gpu.hardware().architecture >= 90 && call.shared_bytes != 0) {
        // Kernels overlap on an SM (PDL) only if their carveouts agree. Those without shared memory prefer L1.
        check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                          CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
              "reserve shared memory");
      }
      if (call.shared_bytes.range().max > shared_bytes_without_opt_in && gpu.hardware().architecture >= 70) {
        // All of it, since steps that need different amounts may share the function.
        check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          gpu.hardware().shared_bytes),
              "reserve shared memory");
      }
    }
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    auto& stream_queue = static_cast<StreamQueue&>(queue);
    std::vector<PreparedCall> calls;
    for (size_t i = 0; i < calls_.size(); ++i) {
      const auto is_zero = [&](const Expr& blocks) { return evaluate(blocks, sizes) == 0; };
      if (std::ranges::none_of(calls_[i].grid, is_zero))
        calls.emplace_back(stream_queue, functions_[i], calls_[i], sizes);
    }
    return std::make_unique<RecipeLaunch>(stream_queue, std::move(calls), evaluate(workspace_bytes_, sizes));
  }

 private:
  static constexpr int64_t shared_bytes_without_opt_in = 32 << 10;  // 48 KiB, less room for static arrays.

  std::vector<KernelCall> calls_;
  Expr workspace_bytes_;
  std::shared_ptr<const Owned<CUmodule>> module_;
  std::vector<CUfunction> functions_;
};

}  // namespace

std::unique_ptr<Routine> load_recipe(Gpu& gpu, Recipe recipe, const Bytes& cubin) {
  return std::make_unique<RecipeRoutine>(gpu, std::move(recipe), cubin);
}

}  // namespace ingot::cuda
