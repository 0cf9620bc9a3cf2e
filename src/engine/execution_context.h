#pragma once

#include <ingot/context.h>

#include "engine/compiled.h"
#include "runtime/executor.h"

namespace ingot {

/// What a context does, for one thread at a time: it checks bindings, and finds the executor that their values need.
class ExecutionContext {
 public:
  enum class Memory { for_largest_inputs, on_demand };

  ExecutionContext(std::shared_ptr<const Compiled> compiled, const ContextOptions& options,
                   Memory memory = Memory::for_largest_inputs);

  void bind(std::string_view name, const TensorView& view);
  /// These two throw if an earlier run overflowed float16. For a while after an overflow, `enqueue` acts as `run`.
  void enqueue(std::optional<void*> stream);
  void wait();
  bool has_fault() const { return !plans_.empty() && executor().has_fault(); }
  TensorView output(std::string_view name) const;
  size_t memory_bytes() const;
  /// Each plan keeps its activations there if they fit.
  void lend_arena(std::span<std::byte> memory);

  /// Runs and waits. After an overflow it runs again, without float16.
  void run(std::optional<void*> stream);
  /// The same, on these inputs.
  Tensors run(const Tensors& inputs);
  /// Returns nothing on overflow, and does not fall back to FP32.
  std::optional<Tensors> try_run(const Tensors& inputs);

  /// The executor of the last run, or before any run that of the engine's own plan.
  Executor& executor() const { return *plans_.front().executor; }

 private:
  struct BoundPlan {
    Specialization specialization;
    std::unique_ptr<Executor> executor;
    Sizes sizes = {};  // Scratch, for testing shapes.
  };

  bool bind_optional(std::string_view name, const TensorView& view);
  bool keeps_plan();
  void bind_inputs(const Tensors& inputs);
  Tensors fetch_outputs();
  void start(std::span<const Binding> inputs, std::optional<void*> stream);
  void run_recovering(std::optional<void*> stream, const auto& finish);
  const Step* take_overflow();
  const Step* overflow_after(const auto& work);
  void refuse_overflow_after(const auto& work);
  void add_plan(Specialization specialization);
  void choose_plan(std::optional<void*> stream);
  Tensor read_input(int input, std::optional<void*> stream);
  void check_view(const TensorView& view, const char* role, std::string_view name) const;
  void expect_type(DataType given, DataType wanted, const char* role, std::string_view name) const;

  std::shared_ptr<const Compiled> compiled_;
  ContextOptions options_;
  Device device_;
  std::vector<Binding> inputs_;  // The required ones, and then the feed's optional ones.
  Feed feed_;                    // Its shapes are those of the last run.
  std::vector<Binding> outputs_;
  std::vector<bool> is_bound_;         // By input.
  std::vector<DataType> bound_types_;  // By output.
  std::list<BoundPlan> plans_;         // The one used last comes first.
  std::unique_ptr<Queue> reading_queue_;
  std::span<std::byte> lent_arena_;
  Fp32Fallback fallback_;
  bool plan_takes_feed_ = false;
  bool has_results_ = false;
  bool is_in_flight_ = false;  // Nobody has waited for the last `enqueue`.
};

}  // namespace ingot
