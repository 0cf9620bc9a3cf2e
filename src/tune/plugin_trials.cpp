#include "tune/plugin_trials.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/shape.h"
#include "base/text.h"
#include "plan/archive/archive.h"
#include "plugin/library.h"
#include "runtime/plugin_steps.h"

namespace ingot {
namespace {

constexpr const char* how_to_debug = "repair the plugin; set INGOT_WORKER_LOG to a file to see what it printed";

struct TrialOutcome {
  std::string fault = {};    ///< What the plugin did wrong, as words that follow its name.
  std::string untried = {};  ///< Why nothing is known.
};

TrialOutcome run_trial(Supervisor& supervisor, const WorkerRequest& request, Seconds allowance = {}) {
  TrialOutcome outcome;
  const auto early_exit = supervisor.run(request, allowance, [&](const Verdict& verdict) {
    if (verdict.kind == Verdict::Kind::unsuited) {
      outcome.untried = verdict.why;
    } else if (verdict.kind != Verdict::Kind::timed) {
      outcome.fault = verdict.why;  // Even if the worker was killed: the plugin may have used up the memory.
    }
  });
  if (early_exit) outcome.untried = early_exit->why;
  return outcome;
}

/// For code that needs no device. Where no worker starts it goes untried, and `try_plugin_steps` says so.
std::string fault_on_host(const WorkerSetup& worker, const WorkerRequest& request) {
  Supervisor supervisor(worker, std::nullopt, {}, [] { return true; });
  return run_trial(supervisor, request).fault;
}

/// A library that this process has loaded. The file may be deleted or replaced meanwhile, so it is held open.
class TriedLibrary {
 public:
  TriedLibrary(const std::string& path, WorkerSetup worker)
      : path_(std::filesystem::absolute(path)),
        file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)),
        worker_(std::move(worker)) {}

  const std::string& path() const { return path_; }

  /// The original path if that still names the same file, since the library may find others relative to it.
  std::string path_for_worker() const {
    const std::string held = fmt::format("/proc/{}/fd/{}", getpid(), file_.get());
    std::error_code ignored;
    return !std::filesystem::exists(held, ignored) || std::filesystem::equivalent(held, path_, ignored) ? path_ : held;
  }

  void try_shape_function(const op::Plugin& node, std::span<const Type> inputs) {
    Step step = {.work = node};
    for (const Type& type : inputs) step.inputs.push_back({0, type.element, type.shape, dense_strides(type.shape)});
    const std::string key = step_key(step, {});
    const std::lock_guard lock(mutex_);
    if (tried_steps_.contains(key)) return;
    const std::string fault =
        fault_on_host(worker_, {.step = write_step(step, {}), .plugin_library = path_for_worker()});
    if (!fault.empty()) {
      fail(Code::plugin, Remedy{how_to_debug}, "{} {} in the worker, when asked for its outputs' shapes",
           plugin_label(node), fault);
    }
    tried_steps_.insert(key);
  }

 private:
  std::string path_;
  Descriptor file_;
  WorkerSetup worker_;
  std::mutex mutex_;
  std::set<std::string> tried_steps_;
};

/// Small constants may be sizes or indices, for which random values would be invalid.
std::vector<std::string> small_constants(const Step& step, const Program& program) {
  constexpr size_t largest = 256 << 10;
  std::vector<std::string> constants;
  for (const View& view : step.inputs) {
    const Bytes bytes = Bytes::of(program.buffers[view.buffer].constant);
    constants.emplace_back(view.is_constant && bytes.size() <= largest ? bytes.text() : "");
  }
  return constants;
}

/// A plugin's work is unknown, so its deadline grows with its data.
Seconds allowance_for(const Step& step, const Sizes& sizes) {
  constexpr double bytes_a_second = 256 << 10;
  double bytes = 0;
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) bytes += static_cast<double>(byte_count(view.element, evaluate(view.shape, sizes)));
  }
  return Seconds(std::min(bytes / bytes_a_second, 600.0));
}

}  // namespace

std::vector<Plugin> load_tried_plugins(const std::string& path, const WorkerSetup& worker) {
  refuse_foreign_library(path);
  const auto library = std::make_shared<TriedLibrary>(path, worker);
  if (const std::string fault = fault_on_host(worker, {.plugin_library = library->path()}); !fault.empty()) {
    fail(Code::plugin, Remedy{how_to_debug}, "it {} in the worker, while being loaded", fault);
  }
  std::vector<Plugin> plugins;
  for (PluginDefinition& definition : load_plugin_library(library->path())) {
    definition.library = [library] { return library->path_for_worker(); };
    definition.try_in_worker = std::bind_front(&TriedLibrary::try_shape_function, library);
    plugins.push_back(PluginDefinition::to_handle(std::move(definition)));
  }
  return plugins;
}

void try_plugin_steps(Plan& plan, Device device, const Reporter& reporter, const WorkerSetup& worker) {
  const std::vector<PluginStep> steps = plugin_steps(plan.main);
  int64_t done = 0;
  Supervisor supervisor(worker, device, identity_of(plan.target), [&] {
    reporter.progress("trying plugins", done, std::ssize(steps));
    return true;
  });
  std::set<std::string> tried, warned;
  const auto warn_once = [&](const std::string& text) {
    if (warned.insert(text).second) reporter.warning("{}", text);
  };
  for (const auto& [step, program] : steps) {
    const auto& node = std::get<op::Plugin>(step.work);
    step.tactic = plugin_tactic(step, plan.target.kind);
    if (is_staged_through_host(step)) {
      warn_once(plugin_label(node) + " has no CUDA launch, so its operands go to the host and back in each run");
    }
    ++done;
    if (!node.definition->library) continue;
    const WorkerRequest request = {.step = write_step(step, plan.options),
                                   .plugin_library = node.definition->library(),
                                   .plugin_constants = small_constants(step, program)};
    if (!tried.insert(step_key(step, plan.options) + digest(join(request.plugin_constants, ","))).second) continue;
    const TrialOutcome outcome = run_trial(supervisor, request, allowance_for(step, plan.options.typical_sizes));
    if (!outcome.fault.empty()) {
      throw Error(Code::plugin, fmt::format("{} {}, when tried in the worker", plugin_label(node), outcome.fault),
                  step.origin.text(), how_to_debug);
    }
    if (outcome.untried.empty()) {
      reporter.verbose("{}: {} passed its trial", step.origin.text(), plugin_label(node));
    } else {
      warn_once(fmt::format("{} was not fully tried: {}", plugin_label(node), outcome.untried));
    }
  }
}

}  // namespace ingot
