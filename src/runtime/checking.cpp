#include "runtime/checking.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/text.h"
#include "runtime/tunings.h"

namespace ingot {
namespace {

/// Device memory between guards, with an image on the host.
class GuardedCopy {
 public:
  GuardedCopy(Session& session, size_t bytes, DataType type)
      : image_(bytes + 2 * guard_bytes, guard_value),
        memory_(session.executable().device().allocate(image_.size())),
        bytes_(bytes),
        type_(type) {}

  std::byte* on_device() const { return static_cast<std::byte*>(memory_.get()) + guard_bytes; }
  std::byte* on_host() { return image_.data() + guard_bytes; }
  size_t bytes() const { return bytes_; }

  void upload(Session& session) {
    session.copy(memory_.get(), image_.data(), image_.size(), Queue::Direction::to_device);
  }
  void download(Session& session) { session.read(image_.data(), memory_.get(), image_.size()); }

  /// "before" or "after" if that guard has changed.
  const char* broken_guard() const {
    const auto is_intact = [](std::span<const std::byte> guard) {
      return std::ranges::count(guard, guard_value) == guard_bytes;
    };
    if (!is_intact(std::span(image_).first(guard_bytes))) return "before";
    return is_intact(std::span(image_).last(guard_bytes)) ? nullptr : "after";
  }

  /// Replaces NaNs in the image by zeros, and says how many there were.
  int64_t clear_nans() {
    if (!is_float(type_)) return 0;
    int64_t count = 0;
    for (int64_t position = 0; position < bytes_ / size_of(type_); ++position) {
      if (!std::isnan(load_scalar(type_, on_host(), position).real())) continue;
      store_scalar(type_, on_host(), position, 0.0);
      ++count;
    }
    return count;
  }

 private:
  static constexpr size_t guard_bytes = 4096;
  static constexpr auto guard_value = std::byte{0xa5};

  std::vector<std::byte> image_;
  std::shared_ptr<void> memory_;
  size_t bytes_;
  DataType type_;
};

void run_checked(Session& session, const Dispatch& dispatch, Checks checks) {
  const bool refuses_nans = checks == Checks::bounds_and_nans;
  const Step& step = dispatch.step;
  std::map<int, GuardedCopy> copies;
  std::vector<void*> outputs;
  for (size_t output = 0; output < step.outputs.size(); ++output) {
    const auto [start, bytes] = dispatch.written[output];
    const View& view = step.outputs[output];
    const auto [entry, is_new] = copies.try_emplace(view.buffer, session, bytes, view.element);
    GuardedCopy& copy = entry->second;
    if (is_new) {
      // Other steps may have written a part. A NaN there is stale memory, since those steps passed this check.
      session.read(copy.on_host(), start, bytes);
      if (refuses_nans) copy.clear_nans();
      copy.upload(session);
    }
    outputs.push_back(copy.on_device() + (static_cast<std::byte*>(dispatch.operands.outputs[output]) - start));
  }
  GuardedCopy workspace(session, dispatch.launch.workspace_bytes(), DataType::uint8);
  workspace.upload(session);

  dispatch.launch.run({dispatch.operands.inputs, outputs, workspace.on_device(), dispatch.operands.fault_code});

  const Tactic& tactic = tactic_at(step, session.executable().plan().options, session.sizes);
  const std::string name = fmt::format("step {} ({})", dispatch.number, tactic.name);
  const auto inspect = [&](GuardedCopy& memory, const std::string& what) {
    memory.download(session);
    if (const char* side = memory.broken_guard()) {
      fail(Code::internal, Remedy{"build with that tactic excluded, and please report it"}, "{} wrote {} {}", name,
           side, what);
    }
    if (const int64_t nans = refuses_nans ? memory.clear_nans() : 0; nans > 0) {
      fail(Code::invalid_argument, Remedy{"check the inputs and the precision, or set INGOT_CHECK=bounds to allow NaN"},
           "{} wrote NaN into {} of the elements of {}", name, nans, what);
    }
  };
  inspect(workspace, "its workspace");
  for (size_t output = 0; output < step.outputs.size(); ++output) {
    GuardedCopy& copy = copies.at(step.outputs[output].buffer);
    inspect(copy, fmt::format("its output {}", output));
    session.copy(dispatch.written[output].start, copy.on_device(), copy.bytes());
    session.wait();
  }
}

}  // namespace

Interceptor checking_interceptor(Checks checks) {
  return [checks](Session& session, const Dispatch& dispatch) { run_checked(session, dispatch, checks); };
}

Interceptor interceptor_from_environment() {
  const std::string value = to_lower(environment("INGOT_CHECK"));
  if (value.empty() || value == "0") return {};
  if (value == "1") return checking_interceptor(Checks::bounds_and_nans);
  if (value == "bounds") return checking_interceptor(Checks::bounds);
  throw Error(Code::invalid_argument, quote(value) + " is not a checking mode", "INGOT_CHECK", "use 0, 1 or bounds");
}

}  // namespace ingot
