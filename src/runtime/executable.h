#pragma once

#include <deque>

#include <map>
#include "plan/backend.h"
#include "runtime/schedule.h"

namespace ingot {

/// A program with its constants and routines on the device.
struct LoadedProgram {
  const Program& program;
  ProgramSchedule schedule;
  int first_step_number = 0;                                  ///< Steps are numbered from 1 through the whole plan.
  std::vector<std::vector<const LoadedProgram*>> inner = {};  ///< The programs of the step after each segment.
  std::vector<void*> constants = {};                          ///< By buffer.
  std::vector<std::unique_ptr<Routine>> routines = {};        ///< By step.
  std::vector<LaunchSharing> sharing = {};
};

/// A plan made ready on a device. It never changes, and any number of executors share it.
class Executable {
 public:
  /// Constants that `sharing` has on the device already are not uploaded again.
  Executable(Plan plan, std::shared_ptr<DeviceHandle> device, const Executable* sharing = nullptr);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const Plan& plan() const { return plan_; }
  DeviceHandle& device() const { return *device_; }
  const LoadedProgram& main() const { return programs_.front(); }
  const Step& step(int number) const { return *steps_.at(number - 1); }

 private:
  const LoadedProgram& add_program(const Program& program, std::set<int> known_sizes);
  void upload_constants(const Executable* sharing);
  void load_routines(LoadedProgram& loaded);

  std::shared_ptr<DeviceHandle> device_;
  Plan plan_;
  std::map<std::pair<const void*, size_t>, std::shared_ptr<const void>> constants_;  // By their bytes on the host.
  std::deque<LoadedProgram> programs_;
  std::vector<const Step*> steps_;
};

}  // namespace ingot
