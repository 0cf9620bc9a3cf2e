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

/// A buffer with guards of its own pattern. The rig's poison would not do: it is a NaN, which arithmetic keeps, so a
/// pointwise plugin that overruns its input and its output alike would write the guard's own bytes.
class WatchedBuffer {
 public:
  WatchedBuffer(Rig& rig, std::string role, size_t bytes, std::mt19937& random)
      : rig_(rig), role_(std::move(role)), buffer_(rig.allocate(bytes)), guards_(2 * guard_bytes) {
    // As a float of any width, these bytes are an ordinary number.
    for (std::byte& byte : guards_) byte = static_cast<std::byte>(0x30 + random() % 16);
    rig.queue().copy(buffer_.data - guard_bytes, guards_.data(), guard_bytes, Queue::Direction::to_device);
    rig.queue().copy(buffer_.data + bytes, &guards_[guard_bytes], guard_bytes, Queue::Direction::to_device);
    rig.fill_with_poison(buffer_);
  }

  void* data() const { return buffer_.data; }

  void make_input(const Tensor& block) {
    rig_.fill(buffer_, block);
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
    rig_.queue().copy(copy.data(), start, bytes, Queue::Direction::to_host);
    rig_.queue().wait();
    return copy;
  }

  bool holds(const std::byte* start, std::span<const std::byte> expected) const {
    return expected.empty() || std::ranges::equal(read(start, expected.size()), expected);
  }

  Rig& rig_;
  std::string role_;
  Guarded buffer_;
  std::vector<std::byte> guards_;
  std::vector<std::byte> content_;  // Only of an input.
};

/// One step of a plugin, with its operands.
class PluginTrial {
 public:
  PluginTrial(Rig& rig, const Specimen& specimen, const std::vector<std::string>& constants) : rig_(rig) {
    for (size_t at = 0; at < specimen.inputs.size(); ++at) {
      WatchedBuffer& input = add_buffer(fmt::format("its input {}", at), bytes_in(specimen.inputs[at]));
      const std::string& given = constants.at(at);
      input.make_input(given.empty() ? specimen.blocks[at]
                                     : Bytes::copy_of(given).to_tensor(DataType::uint8, {std::ssize(given)}));
      inputs_.push_back(input.data());
    }
    for (const Layout& layout : specimen.outputs) {
      outputs_.push_back(add_buffer(fmt::format("its output {}", outputs_.size()), bytes_in(layout)).data());
    }
  }

  /// An exception is no fault, since a plugin may well refuse made-up values. Whatever it did until then still counts.
  Reply run(const Step& step, const StepOptions& options) {
    Reply verdict = {Reply::Kind::timed, step.tactic};
    std::unique_ptr<Launch> launch;
    try {
      launch = load_plugin_step(step, options, rig_.device().id())->prepare(rig_.queue(), options.typical_sizes);
      launch->run({inputs_, outputs_, add_buffer("its workspace", launch->workspace_bytes()).data()});
    } catch (const Error& error) {
      verdict = {Reply::Kind::skipped, step.tactic, error.cause()};
    }
    try {
      rig_.queue().wait();
      for (const WatchedBuffer& buffer : buffers_) {
        if (std::string damage = buffer.damage(); !damage.empty())
          return keep({Reply::Kind::fatal, step.tactic, damage}, launch);
      }
    } catch (const Error& error) {
      return keep({Reply::Kind::fatal, step.tactic, "broke the device: " + error.cause()}, launch);
    }
    return verdict;
  }

 private:
  static size_t bytes_in(const Layout& layout) { return byte_count(layout.element, layout.shape); }

  WatchedBuffer& add_buffer(std::string role, size_t bytes) {
    return buffers_.emplace_back(rig_, std::move(role), bytes, random_);
  }

  /// After a fault nothing is released, lest a crash there hide the cause.
  Reply keep(Reply verdict, std::unique_ptr<Launch>& launch) {
    faulty_launch_ = std::move(launch);
    return verdict;
  }

  Rig& rig_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): a trial is to be repeatable.
  std::deque<WatchedBuffer> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::unique_ptr<Launch> faulty_launch_;
};

void bind_from_library(Step& step, std::vector<PluginDefinition> definitions) {
  std::vector<Plugin> plugins;
  for (PluginDefinition& definition : definitions)
    plugins.push_back(PluginDefinition::to_handle(std::move(definition)));
  auto& node = std::get<op::Plugin>(step.work);
  node.definition = find_plugin(plugins, node.domain, node.name, node.version);
  if (node.definition == nullptr) fail(Code::plugin, "its library no longer has it");
}

bool is_empty(const Layout& layout) {
  return layout.span == 0;
}

}  // namespace

void try_plugin(const Request& request, Rig* rig, TunerLink& tuner) {
  if (!request.skipped.empty()) return;  // An earlier worker has died of it.
  tuner.tell({Reply::Kind::trying, {"plugin"}});
  // An error from here ends the worker with its text, and the build meets it again or goes on without the trial.
  std::vector<PluginDefinition> definitions = load_plugin_library(request.plugin_library);
  if (request.step.empty()) return;
  LoneStep lone = read_step(request.step);
  bind_from_library(lone.step, std::move(definitions));
  if (rig == nullptr) {
    PluginInstance(std::get<op::Plugin>(lone.step.work)).infer_outputs(types_of(lone.step.inputs));
    return;
  }

  const Specimen specimen(std::move(lone));
  if (std::ranges::all_of(specimen.outputs, is_empty)) return;
  std::optional<PluginTrial> trial(std::in_place, *rig, specimen, request.plugin_constants);
  const Reply verdict = trial->run(specimen.step, specimen.options);
  if (verdict.kind == Reply::Kind::fatal) tuner.tell_and_exit(verdict);
  trial.reset();  // A crash in freeing memory is still the plugin's doing.
  tuner.tell(verdict);
}

}  // namespace ingot::worker
