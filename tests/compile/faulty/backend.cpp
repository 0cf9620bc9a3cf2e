#include "faulty/backend.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "faulty/gpu_faults.h"

namespace ingot::test {
namespace {

std::vector<std::string> faults() {
  std::vector<std::string> names = split(environment(faults_variable), ',');
  std::erase(names, "");
  return names;
}

std::string fault_of(const Step& step) {
  return step.tactic.name.starts_with("test/") ? step.tactic.name.substr(5) : "";
}

void die_of(int number) {
  std::signal(number, SIG_DFL);  // Sanitizers have handlers of their own.
  std::raise(number);
}

/// Like a GPU's even on a CPU: it captures, and it stays broken once a launch has poisoned it.
class FragileQueue final : public Queue {
 public:
  explicit FragileQueue(std::unique_ptr<Queue> inner) : inner_(std::move(inner)) {}

  Queue& inner() { return *inner_; }
  /// Whether another launch came before it with no wait in between.
  bool note_launch() { return std::exchange(is_busy_, true); }
  void poison() { is_poisoned_ = true; }

  void enter(std::optional<void*> stream) override { inner_->enter(stream); }
  void leave() noexcept override { inner_->leave(); }
  void copy(void* to, const void* from, size_t bytes, Direction direction) override {
    inner_->copy(to, from, bytes, direction);
  }
  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& launches) override {
    return std::make_unique<Replay>(launches);
  }
  double time_ms(const std::function<void()>& work) override { return inner_->time_ms(work); }
  int32_t wait() override {
    if (is_poisoned_) fail(Code::device_failure, "an illegal address was met");
    is_busy_ = false;
    return inner_->wait();
  }

 private:
  struct Replay final : CapturedGraph {
    explicit Replay(std::function<void()> launches) : launches(std::move(launches)) {}
    void replay() override { launches(); }
    int kernel_count() const override { return 0; }
    std::function<void()> launches;
  };

  std::unique_ptr<Queue> inner_;
  bool is_poisoned_ = false;
  bool is_busy_ = false;
};

/// Computes the right float32 result, and then injects its fault.
class FaultyLaunch final : public Launch {
 public:
  FaultyLaunch(std::unique_ptr<Launch> inner, FragileQueue& queue, const Step& step, const Sizes& sizes, Device device)
      : inner_(std::move(inner)), queue_(queue), fault_(fault_of(step)), is_on_gpu_(device != Device::cpu()) {
    const View& result = step.outputs[0];
    for (size_t axis = 0; axis < result.shape.size(); ++axis) {
      last_ += evaluate((result.shape[axis] - 1) * result.strides[axis], sizes);
    }
    input_count_ = evaluate(product(step.inputs[0].shape), sizes);
    row_length_ = evaluate(result.shape.back(), sizes);
  }

  size_t workspace_bytes() const override { return fault_ == "greedy" ? size_t{1} << 40 : inner_->workspace_bytes(); }

  void run(const Operands& operands) override {
    const bool follows_another = queue_.note_launch();
    if (fault_ == "idle") return;
    void* input = const_cast<void*>(operands.inputs[0]);
    if (fault_ == "tf32") truncate_to_tf32(input);
    inner_->run(operands);
    auto* result = static_cast<float*>(operands.outputs[0]);
    if (fault_ == "segfault") die_of(SIGSEGV);
    if (fault_ == "killed") die_of(SIGKILL);
    if (fault_ == "hang") hang();
    if (fault_ == "slow") std::this_thread::sleep_for(std::chrono::milliseconds(30));
    if (fault_ == "poison") poison();
    if (fault_ == "throw") fail(Code::device_failure, "the library said no");
    if (fault_ == "overrun") store(result + last_ + 1, 0);
    if (fault_ == "underrun") store(result - 1, 0);
    if (fault_ == "overrun_workspace") store(static_cast<char*>(operands.workspace) + workspace_bytes(), 0);
    if (fault_ == "fill_gap") store(result + row_length_, 0);
    if (fault_ == "lie") store(result + last_, fetch(result + last_) + 0.01F);
    if (fault_ == "vary" && runs_++ > 0) store(result, std::nextafter(fetch(result), INFINITY));
    if (fault_ == "spoil_input") {
      store(input, 1000);
      store(result, 1000);
    }
    if (fault_ == "hasty" && follows_another) store(result, fetch(result) + 1);
  }

 private:
  void store(void* address, float value) { queue_.copy(address, &value, sizeof(value), Queue::Direction::to_device); }

  float fetch(const float* address) {
    float value = 0;
    queue_.copy(&value, address, sizeof(value), Queue::Direction::to_host);
    queue_.wait();
    return value;
  }

  void truncate_to_tf32(void* elements) {
    std::vector<uint32_t> words(input_count_);
    queue_.copy(words.data(), elements, words.size() * sizeof(float), Queue::Direction::to_host);
    queue_.wait();
    for (uint32_t& bits : words) bits &= 0xffffe000;
    queue_.copy(elements, words.data(), words.size() * sizeof(float), Queue::Direction::to_device);
  }

  void hang() {
    if (is_on_gpu_) kernel_ = launch_on_gpu(GpuFault::hang, queue_.inner());
    if (const std::string path = environment(pid_file_variable); !path.empty()) {
      write_file(path, std::to_string(getpid()));
    }
    while (!is_on_gpu_) pause();
  }

  void poison() {
    if (is_on_gpu_) {
      kernel_ = launch_on_gpu(GpuFault::poison, queue_.inner());
    } else {
      queue_.poison();
    }
  }

  std::unique_ptr<Launch> inner_;
  FragileQueue& queue_;
  std::string fault_;
  bool is_on_gpu_;
  std::shared_ptr<void> kernel_;
  int64_t last_ = 0;
  int64_t row_length_ = 0;
  size_t input_count_ = 0;
  int runs_ = 0;
};

class FaultyRoutine final : public Routine {
 public:
  FaultyRoutine(std::unique_ptr<Routine> inner, Step step, Device device)
      : inner_(std::move(inner)), step_(std::move(step)), device_(device) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    if (fault_of(step_) == "unsuited") fail(Code::unsupported, "these sizes do not suit it");
    auto& fragile = static_cast<FragileQueue&>(queue);
    return std::make_unique<FaultyLaunch>(inner_->prepare(fragile.inner(), sizes), fragile, step_, sizes, device_);
  }

 private:
  std::unique_ptr<Routine> inner_;
  Step step_;
  Device device_;
};

/// The step with the tactic that does its work.
Step with_real_tactic(Step step, const StepOptions& options, const Target& target) {
  if (!fault_of(step).empty()) step.tactic = backend_for(target.kind).defaults(step, options, target).front();
  return step;
}

class FaultyDevice final : public DeviceHandle {
 public:
  explicit FaultyDevice(std::shared_ptr<DeviceHandle> inner) : inner_(std::move(inner)) {}

  Device id() const override { return inner_->id(); }
  const Target& target() const override { return inner_->target(); }
  size_t alignment() const override { return inner_->alignment(); }
  size_t cache_bytes() const override { return 1 << 18; }
  std::shared_ptr<void> allocate(size_t bytes) override { return inner_->allocate(bytes); }
  std::vector<std::shared_ptr<const void>> upload(std::span<const Tensor> constants) override {
    return inner_->upload(constants);
  }
  std::unique_ptr<Queue> create_queue(int /*threads*/) override {
    return std::make_unique<FragileQueue>(inner_->create_queue(1));
  }

  std::vector<Tactic> candidates(const Step& step, const StepOptions& options) override {
    if (std::ranges::count(faults(), "crash_listing") > 0) die_of(SIGSEGV);
    return faulty_backend(id().kind).defaults(step, options, target());
  }

  std::unique_ptr<Routine> load(const Step& step, const StepOptions& options,
                                std::span<const void* const> constants) override {
    return std::make_unique<FaultyRoutine>(inner_->load(with_real_tactic(step, options, target()), options, constants),
                                           step, id());
  }

 private:
  std::shared_ptr<DeviceHandle> inner_;
};

class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(Device::Kind kind) : kind_(kind) {}

  std::vector<Finding> diagnose() override { return {}; }
  std::shared_ptr<DeviceHandle> open(int ordinal) override {
    return std::make_shared<FaultyDevice>(backend_for(kind_).open(ordinal));
  }
  bool is_tunable(const Step& /*step*/) override { return true; }

  std::vector<Tactic> defaults(const Step& step, const StepOptions& options, const Target& target) override {
    std::vector<Tactic> tactics;
    for (const std::string& fault : faults()) tactics.push_back({"test/" + fault, {'\0', '\n', '\t'}});
    std::vector<Tactic> inner = backend_for(kind_).defaults(step, options, target);
    // Each worker compiles them all anew.
    if (kind_ == Device::Kind::cuda && inner.size() > 2) inner.erase(inner.begin() + 1, inner.end() - 1);
    std::ranges::move(inner, std::back_inserter(tactics));
    return tactics;
  }

  Bytes compile(const Step& step, const StepOptions& options, const Target& target) override {
    if (fault_of(step) == "crash_compiler") die_of(SIGABRT);
    if (fault_of(step) == "syntax_error") fail(Code::internal, "expected a semicolon");
    if (kind_ == Device::Kind::cpu) return Bytes::copy_of("code for " + step.tactic.name);
    return backend_for(kind_).compile(with_real_tactic(step, options, target), options, target);
  }

 private:
  Device::Kind kind_;
};

}  // namespace

Backend& faulty_backend(Device::Kind kind) {
  static auto* const cpu = new FaultyBackend(Device::Kind::cpu);
  static auto* const gpu = new FaultyBackend(Device::Kind::cuda);
  return kind == Device::Kind::cpu ? *cpu : *gpu;
}

}  // namespace ingot::test
