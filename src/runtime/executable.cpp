#include "runtime/executable.h"

#include <map>

#include "base/data_type.h"
#include "base/parallel.h"
#include "plan/nesting.h"
#include "runtime/plugin_steps.h"
#include "runtime/tunings.h"

namespace ingot {
namespace {

std::vector<const void*> constant_operands(const LoadedProgram& loaded, const Step& step) {
  std::vector<const void*> addresses;
  for (const View& view : step.inputs) {
    const auto* start = static_cast<const std::byte*>(loaded.constants[view.buffer]);
    const std::optional<int64_t> offset = view.offset.constant();
    addresses.push_back(start && offset ? start + *offset * size_of(view.element) : nullptr);
  }
  return addresses;
}

}  // namespace

Executable::Executable(Plan plan, std::shared_ptr<DeviceHandle> device, const Executable* sharing)
    : device_(std::move(device)), plan_(std::move(plan)) {
  add_program(plan_.main, {});
  upload_constants(sharing);
  for (LoadedProgram& loaded : programs_) load_routines(loaded);
}

const LoadedProgram& Executable::add_program(const Program& program, std::set<int> known_sizes) {
  const int first_step_number = static_cast<int>(steps_.size()) + 1;
  LoadedProgram& loaded = programs_.emplace_back(program, make_schedule(program, known_sizes), first_step_number);
  for (const Step& step : program.steps) steps_.push_back(&step);
  loaded.sharing = find_launch_sharing(plan_, program, loaded.schedule);
  for (const auto [input, axis] : loaded.schedule.sources) {
    known_sizes.insert(program.buffers[program.inputs[input]].type.shape[axis].as_atom()->id);
  }
  for (const Step& step : program.steps) {
    if (!runs_on_host(step)) continue;
    auto& inner = loaded.inner.emplace_back();
    for (const Program* nested : programs_in(step)) inner.push_back(&add_program(*nested, known_sizes));
    for (const Expr& size : step.defines) known_sizes.insert(size.as_atom()->id);
  }
  return loaded;
}

void Executable::upload_constants(const Executable* sharing) {
  const auto key_of = [](const Tensor& tensor) { return std::pair(tensor.raw_data(), tensor.byte_count()); };
  const auto for_each_constant = [&](const auto& visit) {
    for (LoadedProgram& loaded : programs_) {
      loaded.constants.resize(loaded.program.buffers.size());
      for (size_t number = 0; const Buffer& buffer : loaded.program.buffers) {
        if (buffer.role == Buffer::Role::constant) visit(buffer.constant, loaded.constants[number]);
        ++number;
      }
    }
  };
  std::vector<Tensor> missing;
  for_each_constant([&](const Tensor& tensor, void*&) {
    const auto [entry, is_new] = constants_.try_emplace(key_of(tensor));
    if (sharing != nullptr && sharing->constants_.contains(entry->first)) {
      entry->second = sharing->constants_.at(entry->first);
    } else if (is_new) {
      missing.push_back(tensor);
    }
  });
  const std::vector<std::shared_ptr<const void>> uploaded = device_->upload(missing);
  for (size_t at = 0; at < missing.size(); ++at) constants_[key_of(missing[at])] = uploaded[at];
  for_each_constant(
      [&](const Tensor& tensor, void*& address) { address = const_cast<void*>(constants_[key_of(tensor)].get()); });
}

void Executable::load_routines(LoadedProgram& loaded) {
  const std::vector<Step>& steps = loaded.program.steps;
  loaded.routines.resize(steps.size());
  const auto load = [&](int64_t position) {
    const Step& step = steps[position];
    if (runs_on_host(step)) return;
    const auto load_one = [&](const Step& tuned, const StepOptions& options) {
      return device_->load(tuned, options, constant_operands(loaded, step));
    };
    try {
      loaded.routines[position] = std::holds_alternative<op::Plugin>(step.work)
                                      ? load_plugin_step(step, plan_.options, device_->id())
                                      : load_tunings(step, plan_.options, load_one);
    } catch (const std::exception&) {
      throw current_error(step.origin.text());
    }
  };
  // A CPU's routines pack their weights on all cores already.
  constexpr size_t worth_threads = 16;
  if (device_->id().kind != Device::Kind::cpu && steps.size() >= worth_threads) {
    run_in_parallel(std::ssize(steps), load);
  } else {
    for (int64_t position = 0; position < std::ssize(steps); ++position) load(position);
  }
}

}  // namespace ingot
