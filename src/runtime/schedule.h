#pragma once

#include <set>

#include "plan/plan.h"
#include "runtime/arena.h"

namespace ingot {

/// Steps that the device runs without the host looking at a result. They are prepared and captured as one.
struct Segment {
  int begin = 0;
  int end = 0;                            ///< The step here, if there is one, is a ReadSize, a Branch or a Repeat.
  std::vector<int> sizes = {};            ///< The ids of all sizes that matter to it.
  std::vector<const Check*> checks = {};  ///< Those whose sizes are first known here.
  std::vector<int> scratch = {};          ///< The buffers that no other segment uses, which share the arena.
  std::vector<Lifetime> lifetimes = {};   ///< Of each of those, with no size yet.
  std::vector<int> persistent = {};       ///< The other buffers that it uses, constants aside.
  std::vector<int> first_used = {};       ///< The persistent buffers that are first used here.
};

/// The axis of an input that gives a size its value.
struct SizeSource {
  int input = 0;
  int axis = 0;
};

/// What can be known about running a program before its sizes are.
struct ProgramSchedule {
  std::vector<SizeSource> sources;
  std::vector<Segment> segments;  ///< The last has no step after it, and may be empty.
  std::vector<int> slots;         ///< For each persistent buffer, its block of memory, which others may reuse.
  int slot_count = 0;
  std::vector<int> updated_as = {};  ///< For each input, the output that may share its memory, or -1.
};

/// `known` holds the ids of the sizes that enclosing programs have set.
ProgramSchedule make_schedule(const Program& program, std::set<int> known);

/// What lets steps share the work of preparing for new sizes.
struct LaunchSharing {
  int twin = 0;                 ///< The first step of its segment whose launch serves this one too; perhaps itself.
  std::vector<int> sizes = {};  ///< The ids of those that its launch depends on.
};

/// By step. Empty where the program has no sizes.
std::vector<LaunchSharing> find_launch_sharing(const Plan& plan, const Program& program,
                                               const ProgramSchedule& schedule);

bool runs_on_host(const Step& step);

}  // namespace ingot
