#include "tune/worker/plugin_trial.h"

#include <algorithm>
#include <deque>
#include <random>

#include "base/error.h"
#include "base/shape.h"
#include "plugin/instance.h"
#include "plugin/library.h"
#include "runtime/plugin_steps.h"
#include "tune/worker/test_problem.h"

namespace ingot::worker {
namespace {

/// A buffer with guards of its own pattern. The harness's poison would not do: it is a NaN, which arithmetic keeps, so
/// a pointwise plugin that overruns its input and its output alike would write the guard's own bytes.
class WatchedBuffer {
 public:
  WatchedBuffer(Harness& harness, std::string role, size_t bytes, std::mt19937& random)
      : harness_(harness), role_(std::move(role)), buffer_(harness.allocate(bytes)), guards_(2 * guard_bytes) {
    // As a float of any width, these bytes are an ordinary number.
    for (std::byte& byte : guards_) byte = static_cast<std::byte>(0x30 + random() % 16);
    harness.queue().copy(buffer_.data - guard_bytes, guards_.data(), guard_bytes, Queue::Direction::to_device);
    harness.queue().copy(buffer_.data + bytes, &guards_[guard_bytes], guard_bytes, Queue::Direction::to_device);
    harness.fill_with_poison(buffer_);
  }

  void* data() const { return buffer_.data; }

  void make_input(const Tensor& block) {
    harness_.fill(buffer_, block);
    content_ = read(buffer_.data, buffer_.bytes);
  }

  /// As words that follow the plugin's name; empty if there is none.
  std::string damage() const {
    const std::span<const std::byte> guards = guards_;
    if (!holds(buffer_.data - guard_bytes, guards.first(guard_bytes))) return "wrote before the start of " + role_;
    if (!holds(buffer_.data + buffer_.bytes, guards.last(guard_bytes))) return "wrote past the end of " + role_;
    return holds(buffer_.data, content_) ? "" : "wrote into " + role_;
  }

 private:
  std::vector<std::byte> read(const std::byte* start, size_t bytes) const {
    std::vector<std::byte> copy(bytes);
    harness_.queue().copy(copy.data(), start, bytes, Queue::Direction::to_host);
    harness_.queue().wait();
    return copy;
  }

  bool holds(const std::byte* start, std::span<const std::byte> expected) const {
    return expected.empty() || std::ranges::equal(read(start, expected.size()), expected);
  }

  Harness& harness_;
  std::string role_;
  GuardedBuffer buffer_;
  std::vector<std::byte> guards_;
  std::vector<std::byte> content_;  // Only of an input.
};

/// One step of a plugin, with its operands.
class PluginTrial {
 public:
  PluginTrial(Harness& harness, const TestProblem& problem, const std::vector<std::string>& constants)
      : harness_(harness) {
    for (size_t at = 0; at < problem.inputs.size(); ++at) {
      WatchedBuffer& input = add_buffer(fmt::format("its input {}", at), bytes_in(problem.inputs[at]));
      const std::string& given = constants.at(at);
      input.make_input(given.empty() ? problem.blocks[at]
                                     : Bytes::copy_of(given).to_tensor(DataType::uint8, {std::ssize(given)}));
      inputs_.push_back(input.data());
    }
    for (const ConcreteView& view : problem.outputs) {
      outputs_.push_back(add_buffer(fmt::format("its output {}", outputs_.size()), bytes_in(view)).data());
    }
  }

  /// An exception is no fault, since a plugin may well refuse random values. Whatever it did until then still counts.
  WorkerReply run(const Step& step, const StepOptions& options) {
    WorkerReply verdict = {WorkerReply::Kind::timed, step.tactic};
    std::unique_ptr<Launch> launch;
    try {
      launch =
          load_plugin_step(step, options, harness_.device().id())->prepare(harness_.queue(), options.typical_sizes);
      launch->run({inputs_, outputs_, add_buffer("its workspace", launch->workspace_bytes()).data()});
    } catch (const Error& error) {
      verdict = {WorkerReply::Kind::skipped, step.tactic, error.cause()};
    }
    try {
      harness_.queue().wait();
      for (const WatchedBuffer& buffer : buffers_) {
        if (std::string damage = buffer.damage(); !damage.empty()) {
          return keep({WorkerReply::Kind::fatal, step.tactic, damage}, launch);
        }
      }
    } catch (const Error& error) {
      return keep({WorkerReply::Kind::fatal, step.tactic, "broke the device: " + error.cause()}, launch);
    }
    return verdict;
  }

 private:
  static size_t bytes_in(const ConcreteView& view) { return byte_count(view.element, view.shape); }

  WatchedBuffer& add_buffer(std::string role, size_t bytes) {
    return buffers_.emplace_back(harness_, std::move(role), bytes, random_);
  }

  /// After a fault nothing is released, since a crash there would hide the cause.
  WorkerReply keep(WorkerReply verdict, std::unique_ptr<Launch>& launch) {
    faulty_launch_ = std::move(launch);
    return verdict;
  }

  Harness& harness_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): a trial is to be repeatable.
  std::deque<WatchedBuffer> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::unique_ptr<Launch> faulty_launch_;
};

void bind_from_library(Step& step, std::vector<PluginDefinition> definitions) {
  std::vector<Plugin> plugins;
  for (PluginDefinition& definition : definitions) {
    plugins.push_back(PluginDefinition::to_handle(std::move(definition)));
  }
  auto& node = std::get<op::Plugin>(step.work);
  node.definition = find_plugin(plugins, node.domain, node.name, node.version);
  if (node.definition == nullptr) fail(Code::plugin, "its library no longer has it");
}

bool is_empty(const ConcreteView& view) {
  return view.span == 0;
}

}  // namespace

void try_plugin(const WorkerRequest& request, Harness* harness, TunerLink& tuner) {
  if (!request.skipped.empty()) return;  // An earlier worker has died of it.
  tuner.tell({WorkerReply::Kind::trying, {"plugin"}});
  // An exception here ends the worker. The build then hits the same error itself, or skips the trial.
  std::vector<PluginDefinition> definitions = load_plugin_library(request.plugin_library);
  if (request.step.empty()) return;
  LoneStep lone = read_step(request.step);
  bind_from_library(lone.step, std::move(definitions));
  if (harness == nullptr) {
    PluginInstance(std::get<op::Plugin>(lone.step.work)).infer_outputs(types_of(lone.step.inputs));
    return;
  }

  const TestProblem problem(std::move(lone));
  if (std::ranges::all_of(problem.outputs, is_empty)) return;
  std::optional<PluginTrial> trial(std::in_place, *harness, problem, request.plugin_constants);
  const WorkerReply verdict = trial->run(problem.step, problem.options);
  if (verdict.kind == WorkerReply::Kind::fatal) tuner.tell_and_exit(verdict);
  trial.reset();  // A crash in freeing memory is still the plugin's doing.
  tuner.tell(verdict);
}

}  // namespace ingot::worker
