#include "verify/rebuilder.h"

#include <set>

#include "base/data_type.h"
#include "base/error.h"
#include "base/parallel.h"
#include "plan/archive/archive.h"
#include "plan/nesting.h"
#include "reference/evaluate.h"
#include "runtime/executor.h"
#include "runtime/plugin_steps.h"
#include "tune/jobs.h"
#include "tune/joints.h"

namespace ingot::verification {
namespace {

/// Drops the shapes and types given for tensors that are not inputs or outputs of this graph.
ImportOptions options_for(const onnx::Graph& graph, ImportOptions options) {
  std::set<std::string> ports;
  for (const onnx::ValueInfo& input : graph.inputs) ports.insert(input.name);
  std::erase_if(options.shapes, [&](const auto& entry) { return !ports.contains(entry.first); });
  for (const onnx::ValueInfo& output : graph.outputs) ports.insert(output.name);
  std::erase_if(options.io_types, [&](const auto& entry) { return !ports.contains(entry.first); });
  return options;
}

void list_device_steps(const Program& program, std::vector<const Step*>& steps) {
  for (const Step& step : program.steps) {
    if (!runs_on_host(step)) steps.push_back(&step);
    for (const Program* inner : programs_in(step)) list_device_steps(*inner, steps);
  }
}

/// Tuning may have left layers unquantised because they were faster so. Only the plan records which.
void adopt_float_layers(const std::vector<const Step*>& steps, passes::LayerSettings& layers) {
  std::map<std::string, bool> is_quantized;
  for (const Step* step : steps) {
    for (const Step& part : parts_of(*step)) {
      if (epilogue_in(part.work) == nullptr || part.origin.nodes().empty()) continue;
      is_quantized[part.origin.nodes().front()] |= has_8bit_operands(part);
    }
  }
  for (const auto& [layer, quantized] : is_quantized) {
    if (!quantized) layers.float_layers.try_emplace(layer, "the engine has it so");
  }
}

}  // namespace

Rebuilder::Rebuilder(BuildUnderTest subject) : subject_(std::move(subject)) {
  const Plan& plan = subject_.engine->plan();
  std::vector<const Step*> steps;
  list_device_steps(plan.main, steps);
  for (const Step* step : steps) steps_by_key_.try_emplace(step_key(*step, plan.options), step);
  if (is_calibrated()) adopt_float_layers(steps, subject_.passes.layers);
}

ImportedCase Rebuilder::import(const Case& given) const {
  ImportOptions options = options_for(given.model.graph, subject_.import);
  options.skips_other_outputs = true;
  auto result = import_model(given.model, options);
  while (const auto* needs = std::get_if<NeedsInputValues>(&result)) {
    const size_t known_before = options.known_inputs.size();
    for (const std::string& name : needs->names) options.known_inputs[name] = given.inputs.at(name);
    ensure(options.known_inputs.size() > known_before, "the importer asks for each value once");
    result = import_model(given.model, options);
  }
  ImportedCase imported = {std::get<Imported>(std::move(result)), {}};
  for (const Value input : imported.imported.graph.inputs()) {
    imported.inputs.push_back(given.inputs.at(input.as<op::Input>()->name));
  }
  return imported;
}

void Rebuilder::watch_passes(const Case& given, const Observer& observe) const {
  ImportedCase start = import(given);
  passes::Options options = subject_.passes;
  options.after_pass = [&](std::string_view pass, Graph& graph) {
    if (subject_.passes.after_pass) subject_.passes.after_pass(pass, graph);
    observe(pass, graph, start.inputs);
  };
  passes::optimize(std::move(start.imported.graph), options);
}

std::shared_ptr<const Executable> Rebuilder::build(const Case& given) const {
  const Plan& original = subject_.engine->plan();
  Imported model = import(given).imported;
  Plan plan = {original.target, original.options,
               subject_.lower(passes::optimize(std::move(model.graph), subject_.passes), original.target.kind)};
  join_as_in(original, plan);
  const std::vector<TuningJob> jobs = collect_jobs(plan);  // Before the sizes change, so that keys can be equal.
  plan.options.typical_sizes = model.typical_sizes;
  run_in_parallel(std::ssize(jobs), [&](int64_t at) {
    Step chosen = jobs[at].step();
    if (const auto known = steps_by_key_.find(jobs[at].key); known != steps_by_key_.end()) {
      chosen = *known->second;
    } else {
      chosen.tactic = subject_.backend.defaults(chosen, plan.options, plan.target).front();
      chosen.code = subject_.backend.compile(chosen, plan.options, plan.target);
    }
    for (Step* step : jobs[at].steps) {
      step->tactic = chosen.tactic;
      step->code = chosen.code;
      step->other_tunings = chosen.other_tunings;
    }
  });
  for (const auto& [step, program] : plugin_steps(plan.main)) step.tactic = plugin_tactic(step, plan.target.kind);
  const std::shared_ptr<DeviceHandle> device(subject_.engine, &subject_.engine->device());
  return std::make_shared<const Executable>(std::move(plan), device);
}

bool Rebuilder::has_ranges() const {
  return !subject_.passes.layers.input_ranges.empty();
}

bool Rebuilder::is_calibrated() const {
  return passes::is_quantized(subject_.passes.precision) && has_ranges();
}

std::vector<Tensor> Rebuilder::oracle(const Case& given) const {
  std::optional<std::vector<Tensor>> outputs;
  if (is_calibrated()) {
    watch_passes(given, [&](std::string_view pass, const Graph& graph, std::span<const Tensor> inputs) {
      if (pass == quantizing_pass) outputs = reference::evaluate(graph, inputs);
    });
  }
  if (outputs) return *std::move(outputs);
  const ImportedCase plain = import(given);
  return reference::evaluate(plain.imported.graph, plain.inputs);
}

Sizes sizes_of_inputs(const Graph& graph, std::span<const Tensor> inputs) {
  Sizes sizes;
  for (size_t at = 0; at < inputs.size(); ++at) {
    const Dims& shape = graph.inputs()[at].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Atom* size = shape[axis].as_atom()) sizes.set(size->id, inputs[at].shape().at(axis));
    }
  }
  return sizes;
}

std::vector<Tensor> run(std::shared_ptr<const Executable> executable, const NamedTensors& inputs,
                        Interceptor interceptor) {
  const Program& main = executable->plan().main;
  std::vector<Binding> bindings;
  for (const int input : main.inputs) {
    const Tensor& tensor = inputs.at(main.buffers[input].name);
    bindings.push_back({const_cast<void*>(tensor.raw_data()), tensor.shape(), false});
  }
  const std::vector<Binding> unbound(main.outputs.size());
  Executor executor(std::move(executable));
  // A GPU replays its second run from a graph, as it will in service.
  const int runs = interceptor || executor.executable().plan().target.kind == Device::Kind::cpu ? 1 : 2;
  executor.intercept(std::move(interceptor));
  for (int done = 0; done < runs; ++done) executor.enqueue(bindings, unbound);
  return executor.fetch_outputs();
}

}  // namespace ingot::verification
