#pragma once

#include "graph/fields.h"
#include "plan/plan.h"

// The members of each part of a plan, in the order in which archives hold them. A change here needs a new
// `plan_version`.

namespace ingot {

void for_each_member(Is<kernel::Load> auto& x, auto&& visit) {
  visit(x.input, x.offset, x.guards);
}
void for_each_member(Is<kernel::Literal> auto& x, auto&& visit) {
  visit(x.value);
}
void for_each_member(Is<kernel::Compute> auto& x, auto&& visit) {
  visit(x.value);
}
void for_each_member(Is<kernel::Test> auto& x, auto&& visit) {
  visit(x.conditions);
}
void for_each_member(Is<kernel::Apply> auto& x, auto&& visit) {
  visit(x.function, x.arguments, x.checks_overflow);
}
void for_each_member(Is<kernel::Subscript> auto& x, auto&& visit) {
  visit(x.value, x.extent, x.guards);
}
void for_each_member(Is<kernel::Fold> auto& x, auto&& visit) {
  visit(x.reduction, x.value);
}
void for_each_member(Is<kernel::Store> auto& x, auto&& visit) {
  visit(x.output, x.offset, x.value);
}
void for_each_member(Is<kernel::Instruction> auto& x, auto&& visit) {
  visit(x.what, x.type);
}
void for_each_member(Is<kernel::Kernel> auto& x, auto&& visit) {
  visit(x.rows, x.columns, x.body);
}

template <typename Kind>
  requires requires(Kind& kind) { for_each_field(kind, nullptr); }
void for_each_member(Kind& kind, auto&& visit) {
  for_each_field(kind, [&](std::string_view, auto& field) { visit(field); });
}

void for_each_member(Is<op::Plugin::Attribute> auto& x, auto&& visit) {
  visit(x.name, x.kind, x.value);
}
void for_each_member(Is<Branch> auto& x, auto&& visit) {
  visit(x.then_program, x.else_program);
}
void for_each_member(Is<Repeat> auto& x, auto&& visit) {
  visit(x.body, x.carried);
}
void for_each_member(Is<Joint> auto& x, auto&& visit) {
  visit(x.program);
}
void for_each_member(Is<Type> auto& x, auto&& visit) {
  visit(x.element, x.shape);
}
void for_each_member(Is<Buffer> auto& x, auto&& visit) {
  visit(x.role, x.type, x.name, x.constant);
}
void for_each_member(Is<View> auto& x, auto&& visit) {
  visit(x.buffer, x.element, x.shape, x.strides, x.offset, x.is_constant);
}
void for_each_member(Is<Tactic> auto& x, auto&& visit) {
  visit(x.name, x.settings);
}
void for_each_member(Is<RejectedTactic> auto& x, auto&& visit) {
  visit(x.tactic, x.reason, x.ms, x.detail);
}
void for_each_member(Is<Tuning> auto& x, auto&& visit) {
  visit(x.sizes, x.tactic, x.code);
}
void for_each_member(Is<Step> auto& x, auto&& visit) {
  visit(x.work, x.inputs, x.outputs, x.defines, x.origin, x.tactic, x.code, x.fragment, x.other_tunings,
        x.carries_state, x.tuned_ms, x.rejected_tactics, x.notes);
}
void for_each_member(Is<Check> auto& x, auto&& visit) {
  visit(x.condition, x.message, x.shown, x.origin);
}
void for_each_member(Is<Program> auto& x, auto&& visit) {
  visit(x.buffers, x.inputs, x.outputs, x.steps, x.checks);
}
void for_each_member(Is<StepOptions> auto& x, auto&& visit) {
  visit(x.typical_sizes, x.allow_tf32, x.workspace_limit, x.streams);
}
void for_each_member(Is<Target> auto& x, auto&& visit) {
  visit(x.kind, x.name, x.libraries, x.architecture, x.multiprocessors, x.shared_bytes);
}
void for_each_member(Is<Plan> auto& x, auto&& visit) {
  visit(x.target, x.options, x.main);
}

}  // namespace ingot
