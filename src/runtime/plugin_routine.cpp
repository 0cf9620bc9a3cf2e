// Runs a plugin's step, on a CPU, on a GPU, or on the host for a GPU.

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "plugin/instance.h"
#include "runtime/plugin_steps.h"

namespace ingot {
namespace {

/// Calls a plugin with the operands where they lie.
class PluginLaunch final : public Launch {
 public:
  /// `gpu` is an ordinal, or -1 for the CPU function.
  PluginLaunch(const Step& step, const Sizes& sizes, std::shared_ptr<PluginInstance> instance, Queue& queue, int gpu)
      : plugin_(std::get<op::Plugin>(step.work).definition), instance_(std::move(instance)), queue_(queue) {
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        const Shape& shape = shapes_.emplace_back(evaluate(view.shape, sizes));
        tensors_.push_back(
            {nullptr, static_cast<int32_t>(view.element), static_cast<int32_t>(shape.size()), shape.data()});
      }
    }
    call_ = {.inputs = tensors_.data(),
             .outputs = tensors_.data() + step.inputs.size(),
             .input_count = static_cast<int32_t>(step.inputs.size()),
             .output_count = static_cast<int32_t>(step.outputs.size()),
             .device = gpu};
    call_.workspace_bytes = instance_->workspace_bytes(call_);
  }

  size_t workspace_bytes() const override { return call_.workspace_bytes; }
  bool is_capturable() const override {
    return call_.device >= 0 && (plugin_->code.flags & INGOT_PLUGIN_CAPTURABLE) != 0;
  }

  void run(const Operands& operands) override {
    if (queue_.is_captured() && !is_capturable() && !plugin_->caller_may_capture) {
      fail(Code::invalid_argument, Remedy{"run it outside the capture"},
           "the stream is being captured, and {} is not declared capturable", plugin_label(*plugin_));
    }
    auto tensor = tensors_.begin();
    for (const void* input : operands.inputs) tensor++->data = const_cast<void*>(input);
    for (void* output : operands.outputs) tensor++->data = output;
    call_.workspace = operands.workspace;
    call_.stream = call_.device >= 0 ? queue_.native_stream() : nullptr;
    instance_->run(call_);
  }

 private:
  std::shared_ptr<const PluginDefinition> plugin_;
  std::shared_ptr<PluginInstance> instance_;
  Queue& queue_;
  std::vector<Shape> shapes_;
  std::vector<IngotTensor> tensors_;
  IngotCall call_ = {};
};

/// Host memory for operands and a workspace, which grows to the largest that it is asked for.
class HostBuffers {
 public:
  void* block(size_t position, size_t bytes) {
    if (position >= blocks_.size()) blocks_.resize(position + 1);
    auto& [memory, capacity] = blocks_[position];
    if (!memory || capacity < bytes) {
      memory = allocate_host(bytes);
      capacity = bytes;
    }
    return memory.get();
  }

 private:
  std::vector<std::pair<std::shared_ptr<void>, size_t>> blocks_;
};

/// Copies a GPU's operands to the host and back, around a CPU function.
class StagedLaunch final : public Launch {
 public:
  StagedLaunch(const Step& step, const Sizes& sizes, std::unique_ptr<Launch> on_host,
               std::shared_ptr<HostBuffers> host_buffers, Queue& queue)
      : on_host_(std::move(on_host)), host_buffers_(std::move(host_buffers)), queue_(queue) {
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) bytes_.push_back(byte_count(view.element, evaluate(view.shape, sizes)));
    }
    bytes_.push_back(on_host_->workspace_bytes());
    blocks_.resize(bytes_.size());
  }

  size_t workspace_bytes() const override { return 0; }
  bool is_capturable() const override { return false; }

  void run(const Operands& operands) override {
    const size_t inputs = operands.inputs.size();
    for (size_t at = 0; at < blocks_.size(); ++at) blocks_[at] = host_buffers_->block(at, bytes_[at]);
    for (size_t at = 0; at < inputs; ++at) {
      queue_.copy(blocks_[at], operands.inputs[at], bytes_[at], Queue::Direction::to_host);
    }
    queue_.synchronize();
    const std::span<void* const> blocks = blocks_;
    on_host_->run({blocks.first(inputs), blocks.subspan(inputs, operands.outputs.size()), blocks.back()});
    for (size_t at = 0; at < operands.outputs.size(); ++at) {
      queue_.copy(operands.outputs[at], blocks_[inputs + at], bytes_[inputs + at], Queue::Direction::to_device);
    }
  }

 private:
  std::unique_ptr<Launch> on_host_;
  std::shared_ptr<HostBuffers> host_buffers_;
  Queue& queue_;
  std::vector<size_t> bytes_;  // Of the inputs, the outputs and the workspace.
  std::vector<void*> blocks_;
};

class PluginRoutine final : public Routine {
 public:
  PluginRoutine(Step step, size_t workspace_limit, Device device)
      : step_(std::move(step)), workspace_limit_(workspace_limit), device_(device) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const std::shared_ptr<PerContext> own = state_for(queue);
    const bool is_staged = is_staged_through_host(step_);
    const int gpu = device_.kind == Device::Kind::cuda && !is_staged ? device_.ordinal : -1;
    auto launch =
        std::make_unique<PluginLaunch>(step_, sizes, std::shared_ptr<PluginInstance>(own, &own->instance), queue, gpu);
    if (launch->workspace_bytes() > workspace_limit_) {
      fail(Code::plugin, Remedy{"raise the workspace limit"}, "{} needs {} of workspace, and the limit is {}",
           plugin_label(std::get<op::Plugin>(step_.work)), bytes_text(launch->workspace_bytes()),
           bytes_text(workspace_limit_));
    }
    if (!is_staged) return launch;
    return std::make_unique<StagedLaunch>(step_, sizes, std::move(launch),
                                          std::shared_ptr<HostBuffers>(own, &own->host_buffers), queue);
  }

 private:
  /// Shared by one context's launches at all sizes, and gone with the last of them.
  struct PerContext {
    explicit PerContext(const op::Plugin& node) : instance(node) {}
    PluginInstance instance;
    HostBuffers host_buffers;
  };

  std::shared_ptr<PerContext> state_for(const Queue& queue) const {
    std::unique_lock lock(mutex_);
    std::erase_if(states_, [](const auto& entry) { return entry.second.expired(); });
    if (const auto known = states_.find(&queue); known != states_.end()) return known->second.lock();
    lock.unlock();  // The plugin's code may take locks of its own, such as an interpreter's.
    auto state = std::make_shared<PerContext>(std::get<op::Plugin>(step_.work));
    lock.lock();
    states_[&queue] = state;
    return state;
  }

  Step step_;
  size_t workspace_limit_;
  Device device_;
  mutable std::mutex mutex_;
  mutable std::map<const Queue*, std::weak_ptr<PerContext>> states_;
};

}  // namespace

std::unique_ptr<Routine> load_plugin_step(const Step& step, const StepOptions& options, Device device) {
  return std::make_unique<PluginRoutine>(step, options.workspace_limit, device);
}

}  // namespace ingot
