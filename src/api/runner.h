#pragma once

#include <ingot/context.h>

#include "api/compiled.h"
#include "runtime/executor.h"

namespace ingot {

/// What a context does, for one thread at a time: it checks bindings, and finds the executor that their values need.
class Runner {
 public:
  Runner(std::shared_ptr<const Compiled> compiled, const ContextOptions& options);

  void bind(std::string_view name, const TensorView& view);
  void enqueue(std::optional<void*> stream);
  void wait();
  void run(std::optional<void*> stream);
  TensorView output(std::string_view name) const;
  size_t memory_bytes() const;
  /// Binds every input, runs and waits.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs);

  /// That of the last run, or of the next where there is only one.
  Executor& executor() const { return *lanes_.front().executor; }

 private:
  struct Lane {
    Variant variant;
    std::unique_ptr<Executor> executor;
  };

  void add_lane(Variant variant);
  void choose_lane(std::optional<void*> stream);
  Tensor read_input(int input, std::optional<void*> stream);
  void check_view(const TensorView& view, const char* role, std::string_view name) const;
  void expect_type(DataType given, DataType wanted, const char* role, std::string_view name) const;

  std::shared_ptr<const Compiled> compiled_;
  ContextOptions options_;
  Device device_;
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  std::vector<bool> is_bound_;         // By input.
  std::vector<DataType> bound_types_;  // By output.
  std::list<Lane> lanes_;              // The one used last comes first.
  std::unique_ptr<Queue> reading_queue_;
  bool has_results_ = false;
};

}  // namespace ingot
