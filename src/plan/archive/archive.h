#pragma once

#include "plan/plan.h"

// The binary form of plans and steps. Equal plans give equal bytes. Reading throws `invalid_engine` for damaged ones.

namespace ingot {

/// Raise it whenever the bytes, or what a back end makes of a step, a tactic or its code, change.
constexpr uint32_t plan_version = 9;

/// Constants and code stay outside the archive, which holds the number that the store gave each.
/// The same bytes may be stored more than once; empty ones never are.
using StoreBlob = std::function<uint64_t(const Bytes&)>;
/// Throws if there is no such blob.
using FetchBlob = std::function<Bytes(uint64_t)>;

std::string write_plan(const Plan& plan, const StoreBlob& store);
Plan read_plan(std::string_view archive, const FetchBlob& fetch);

struct LoneStep {
  Step step;
  StepOptions options;
};

/// A step that a back end runs, with its code inside the archive.
std::string write_step(const Step& step, const StepOptions& options);
LoneStep read_step(std::string_view archive);

/// Equal for steps that the same tactics and code serve. It leaves out names, buffer numbers, the contents of
/// constants, and the step's own tactic and code.
std::string step_key(const Step& step, const StepOptions& options);

}  // namespace ingot
