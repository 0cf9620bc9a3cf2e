#include "planting.h"

#include "base/text.h"
#include "faulty/backend.h"
#include "graph/rewrite.h"
#include "support/tensors.h"
#include "tune/tactics.h"

namespace ingot::test {
namespace {

bool comes_from(const Origin& origin, const std::string& node) {
  return origin.text().find(quote(node)) != std::string::npos;
}

}  // namespace

void Planting::plant_in_pass(const std::string& pass, const std::string& node,
                             const std::function<bool(const Graph&)>& condition) {
  passes_.after_pass = [=](std::string_view name, Graph& graph) {
    if (name != pass || (condition && !condition(graph))) return;
    graph = Rewriter::run(graph, [&](Rewriter& rewriter, const Node& old) -> std::optional<Values> {
      if (epilogue_in(old.op) == nullptr || !comes_from(old.origin, node)) return std::nullopt;
      Builder& builder = rewriter.builder();
      const Value right = builder.copy(old, rewriter.inputs_of(old))[0];
      return Values{builder.map(Function::mul, {right, builder.full(right.type(), 1.5)})};
    });
  };
}

void Planting::plant_in_tactic(const std::string& fault, const std::string& node) {
  fault_ = fault;
  faulty_node_ = node;
}

verification::BuildUnderTest Planting::subject_for(const onnx::Model& model) const {
  Backend& backend = faulty_backend(Device::Kind::cpu);
  const std::shared_ptr<DeviceHandle> device = backend.open(0);
  Imported imported = std::get<Imported>(import_model(model));
  Plan plan = {device->target(),
               {imported.typical_sizes},
               lower_(passes::optimize(std::move(imported.graph), passes_), Device::Kind::cpu)};
  assign_tactics(plan, backend, {.time_limit = 0}, {});
  for (Step& step : plan.main.steps) {
    if (!fault_.empty() && comes_from(step.origin, faulty_node_)) step.tactic = {"test/" + fault_};
  }
  return {std::make_shared<const Executable>(std::move(plan), device), backend, {}, passes_, lower_};
}

verification::Report Planting::verified(const onnx::Model& model, verification::NamedTensors inputs,
                                        std::vector<Tensor> expected) const {
  verification::BuildUnderTest subject = subject_for(model);
  const Plan& plan = subject.engine->plan();
  for (const int input : plan.main.inputs) {
    const auto& [element, shape] = plan.main.buffers[input].type;
    inputs.try_emplace(plan.main.buffers[input].name,
                       random_tensor(element, evaluate(shape, plan.options.typical_sizes), input));
  }
  return verification::verify(std::move(subject), {model, std::move(inputs), std::move(expected)}, options_);
}

}  // namespace ingot::test
