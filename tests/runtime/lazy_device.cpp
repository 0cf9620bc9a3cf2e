#include "lazy_device.h"

#include <gtest/gtest.h>

#include <cstring>

#include "base/data_type.h"
#include "graph/text/text.h"
#include "kernel/evaluate.h"
#include "lower/lower.h"

namespace ingot::test {
namespace {

constexpr size_t device_alignment = 16;
using Jobs = std::vector<std::function<void()>>;

/// Counts itself, and must not go while work is pending.
class Resource {
 public:
  Resource(DeviceLog& log, int64_t& count) : log_(log), count_(count) { ++count_; }
  Resource(const Resource&) = delete;
  ~Resource() {
    --count_;
    EXPECT_EQ(log_.pending, 0) << "something was released before the queue had drained";
  }

 private:
  DeviceLog& log_;
  int64_t& count_;
};

class LazyQueue : public Queue {
 public:
  explicit LazyQueue(DeviceLog& log) : log(log) {}

  void submit(std::function<void()> job) {
    EXPECT_TRUE(is_entered_);
    (captured_ ? *captured_ : jobs_).push_back(std::move(job));
    log.pending = std::ssize(jobs_);
  }
  bool is_capturing() const { return captured_ != nullptr; }

  void enter(std::optional<void*>) override { EXPECT_FALSE(std::exchange(is_entered_, true)); }
  void leave() noexcept override { is_entered_ = false; }
  bool is_captured() const override { return log.is_captured; }
  void copy(void* to, const void* from, size_t bytes, Direction direction) override {
    if (direction == Direction::to_device) {
      submit([to, held = Bytes::copy_of(from, bytes)] { std::memcpy(to, held.data(), held.size()); });
    } else {
      submit([=] { std::memcpy(to, from, bytes); });
    }
  }
  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& launches) override;
  int32_t wait() override {
    EXPECT_TRUE(is_entered_);
    ++log.waits;
    for (const auto& job : std::exchange(jobs_, {})) job();
    log.pending = 0;
    return std::exchange(fault, 0);
  }
  /// Each job takes a millisecond.
  double time_ms(const std::function<void()>& work) override {
    const size_t before = jobs_.size();
    work();
    const auto time = static_cast<double>(jobs_.size() - before);
    fault = wait();
    return time;
  }

  DeviceLog& log;
  int32_t fault = 0;

 private:
  bool is_entered_ = false;
  Jobs jobs_;
  Jobs* captured_ = nullptr;
};

class LazyGraph : public CapturedGraph {
 public:
  LazyGraph(LazyQueue& queue, Jobs jobs)
      : resource_(queue.log, queue.log.live_graphs), queue_(queue), jobs_(std::move(jobs)) {}
  void replay() override {
    ++queue_.log.replays;
    for (const auto& job : jobs_) queue_.submit(job);
  }
  int kernel_count() const override { return static_cast<int>(jobs_.size()); }

 private:
  Resource resource_;
  LazyQueue& queue_;
  Jobs jobs_;
};

std::unique_ptr<CapturedGraph> LazyQueue::capture(const std::function<void()>& launches) {
  ++log.capture_attempts;
  if (!log.can_capture) return nullptr;
  Jobs jobs;
  captured_ = &jobs;
  launches();
  captured_ = nullptr;
  return std::make_unique<LazyGraph>(*this, std::move(jobs));
}

class LazyLaunch : public Launch {
 public:
  LazyLaunch(LazyQueue& queue, const Step& step, Sizes sizes)
      : resource_(queue.log, queue.log.live_launches), queue_(queue), step_(step), sizes_(std::move(sizes)) {}
  size_t workspace_bytes() const override { return 100; }

  void run(const Operands& operands) override {
    if (!queue_.is_capturing()) ++queue_.log.plain_launches;
    const std::vector<const void*> from(operands.inputs.begin(), operands.inputs.end());
    const std::vector<void*> to(operands.outputs.begin(), operands.outputs.end());
    queue_.submit([=, this] { execute({from, to, operands.workspace, operands.fault_code}); });
  }

 private:
  Tensor tensor_at(const View& view, const void* address) const {
    const int64_t offset = evaluate(view.offset, sizes_) * size_of(view.element);
    EXPECT_EQ((reinterpret_cast<uintptr_t>(address) - offset) % device_alignment, 0);
    int64_t span = 1;
    for (size_t axis = 0; axis < view.shape.size() && span > 0; ++axis) {
      const int64_t size = evaluate(view.shape[axis], sizes_);
      span = size == 0 ? 0 : span + (size - 1) * evaluate(view.strides[axis], sizes_);
    }
    return {view.element, {span}, std::shared_ptr<void>(const_cast<void*>(address), [](void*) {})};
  }

  void execute(const Operands& operands) const {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    for (const View& view : step_.inputs) inputs.push_back(tensor_at(view, operands.inputs[inputs.size()]));
    for (const View& view : step_.outputs) outputs.push_back(tensor_at(view, operands.outputs[outputs.size()]));
    std::memset(operands.workspace, 0xff, workspace_bytes());
    if (!kernel::evaluate(std::get<kernel::Kernel>(step_.work), sizes_, inputs, outputs)) {
      queue_.fault = operands.fault_code;
    }
    if (queue_.log.after_kernel) queue_.log.after_kernel(step_, operands);
  }

  Resource resource_;
  LazyQueue& queue_;
  const Step& step_;
  Sizes sizes_;
};

class LazyRoutine : public Routine {
 public:
  explicit LazyRoutine(const Step& step) : step_(step) {}
  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<LazyLaunch>(static_cast<LazyQueue&>(queue), step_, sizes);
  }

 private:
  const Step& step_;
};

class LazyDevice : public DeviceHandle {
 public:
  explicit LazyDevice(DeviceLog& log) : log_(log) {}

  Device id() const override { return Device::cuda(); }
  const Target& target() const override { return target_; }
  size_t alignment() const override { return device_alignment; }
  size_t cache_bytes() const override { return 0; }
  std::shared_ptr<void> allocate(size_t bytes) override {
    if (log_.allocations++ == log_.failing_allocation) fail(Code::out_of_memory, "the device is full");
    const std::shared_ptr<void> memory = allocate_host(bytes);
    std::memset(memory.get(), 0xff, bytes);  // NaN, in every float type.
    return {memory.get(), [memory, resource = std::make_shared<Resource>(log_, log_.live_allocations)](void*) {}};
  }
  std::vector<std::shared_ptr<const void>> upload(std::span<const Tensor> constants) override {
    std::vector<std::shared_ptr<const void>> copies;
    for (const Tensor& constant : constants) {
      const std::shared_ptr<void> copy = allocate_host(constant.byte_count());
      if (constant.byte_count() > 0) std::memcpy(copy.get(), constant.raw_data(), constant.byte_count());
      copies.push_back(copy);
    }
    return copies;
  }
  std::unique_ptr<Queue> create_queue(int) override { return std::make_unique<LazyQueue>(log_); }
  std::vector<Tactic> candidates(const Step&, const StepOptions&) override { return {}; }
  std::unique_ptr<Routine> load(const Step& step, const StepOptions&, std::span<const void* const>) override {
    return std::make_unique<LazyRoutine>(step);
  }

 private:
  DeviceLog& log_;
  Target target_;
};

}  // namespace

std::shared_ptr<const Executable> load_on_lazy_device(std::string_view graph, DeviceLog& log) {
  Plan plan{.main = lower(parse_graph(graph), Device::Kind::cpu)};
  for (size_t position = 0; position < plan.main.steps.size(); ++position) {
    plan.main.steps[position].tactic.name = "lazy/kernel";
    plan.main.steps[position].origin = Origin({fmt::format("\"step{}\" (Test)", position + 1)});
  }
  return std::make_shared<const Executable>(std::move(plan), std::make_shared<LazyDevice>(log));
}

std::vector<Binding> host_bindings(const std::vector<Tensor>& tensors) {
  std::vector<Binding> bindings;
  for (const Tensor& tensor : tensors) {
    bindings.push_back({const_cast<void*>(tensor.raw_data()), tensor.shape(), false});
  }
  return bindings;
}

std::vector<Tensor> run_once(Executor& executor, const std::vector<Tensor>& inputs) {
  executor.enqueue(host_bindings(inputs), std::vector<Binding>(executor.executable().plan().main.outputs.size()));
  return executor.fetch_outputs();
}

}  // namespace ingot::test
