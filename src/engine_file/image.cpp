#include "engine_file/image.h"

#include <charconv>
#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine_file/calibration_cache.h"
#include "network/serialize.h"
#include "options/table.h"
#include "plan/archive/archive.h"
#include "plan/nesting.h"

namespace ingot {
namespace {

Blob make_blob(Bytes bytes) {
  const uint64_t checksum = hash_bytes(bytes.text());
  return {std::move(bytes), checksum};
}

/// Collects blobs, keeping equal ones once.
class PoolWriter {
 public:
  explicit PoolWriter(std::vector<Blob>& pool) : pool_(pool) {}

  size_t add(const Bytes& bytes) {
    Blob blob = make_blob(bytes);
    for (auto [entry, end] = by_checksum_.equal_range(blob.checksum); entry != end; ++entry) {
      const Bytes& known = pool_[entry->second].bytes;
      if (known.size() == bytes.size() && (known.data() == bytes.data() || known == bytes)) return entry->second;
    }
    by_checksum_.emplace(blob.checksum, pool_.size());
    pool_.push_back(std::move(blob));
    return pool_.size() - 1;
  }

 private:
  std::vector<Blob>& pool_;
  std::multimap<uint64_t, size_t> by_checksum_;
};

const Bytes& blob_at(const EngineImage& image, size_t index) {
  if (index >= image.pool.size()) {
    fail(Code::invalid_engine, Remedy{"build the engine again"}, "the engine is damaged: it has no blob {}", index);
  }
  return image.pool[index].bytes;
}

std::string target_text(const Target& target) {
  const char* kind = target.kind == Device::Kind::cpu ? "a CPU" : "a GPU";
  if (target.libraries.empty()) return fmt::format("{} ({})", kind, target.name);
  return fmt::format("{} ({}, with {})", kind, target.name, target.libraries);
}

/// Each with its version: "cuDNN 9.14.0".
std::vector<std::string> libraries_of(const Target& target) {
  std::vector<std::string> libraries = split(target.libraries, ',');
  for (std::string& library : libraries) library.erase(0, library.find_first_not_of(' '));
  return libraries;
}

/// A library's tactics start with its name. NVRTC has none, but made all of the code.
Target without_unused_libraries(Target target, const Plan* plan) {
  if (target.kind != Device::Kind::cuda) return target;
  std::vector<std::string> libraries = libraries_of(target);
  std::erase_if(libraries, [&](const std::string& library) {
    const std::string prefix = to_lower(library.substr(0, library.find(' '))) + "/";
    const auto uses_it = [&](const Step& step) {
      const auto is_its = [&](const Tactic& tactic) { return tactic.name.starts_with(prefix); };
      return is_its(step.tactic) || std::ranges::any_of(step.other_tunings, is_its, &Tuning::tactic);
    };
    return prefix != "nvrtc/" && (plan == nullptr || !has_step(plan->main, uses_it));
  });
  target.libraries = join(libraries, ", ");
  return target;
}

bool runs_on(Target needed, const Target& found) {
  const std::vector<std::string> installed = libraries_of(found);
  const auto is_installed = [&](const std::string& library) { return std::ranges::count(installed, library) > 0; };
  if (needed.kind == Device::Kind::cuda && std::ranges::all_of(libraries_of(needed), is_installed)) {
    needed.libraries = found.libraries;
  }
  return needed == found;
}

BuildOptions stored_options_of(const BuildOptions& options) {
  BuildOptions stored;
  for_each_build_option([&](auto member, const BuildOption& option, auto /*set*/) {
    if (option.stored == Stored::yes) field(stored, member) = field(options, member);
  });
  return stored;
}

}  // namespace

EngineImage pack_engine(const onnx::Model& model, const BuildOptions& options, const Target& target, const Plan* plan,
                        const calibration::Ranges& ranges) {
  EngineImage image{.options = stored_options_of(options),
                    .target = without_unused_libraries(target, plan),
                    .plan_version = plan_version};
  if (!ranges.empty()) image.options.calibration.cache = calibration::write_cache(ranges, options.calibration.method);
  PoolWriter pool(image.pool);
  const auto store_tensor = [&](const Tensor& tensor) -> std::optional<onnx::ExternalData> {
    constexpr size_t smallest_blob = 256;
    if (tensor.byte_count() < smallest_blob) return std::nullopt;
    return onnx::ExternalData{std::to_string(pool.add(Bytes::of(tensor))), 0, tensor.byte_count()};
  };
  image.source = make_blob(Bytes::copy_of(onnx::write_model(model, store_tensor)));
  const auto store_blob = [&](const Bytes& bytes) { return pool.add(bytes); };
  image.plan = make_blob(plan ? Bytes::copy_of(write_plan(*plan, store_blob)) : Bytes());
  return image;
}

calibration::Ranges unpack_ranges(const EngineImage& image) {
  const std::string& cache = image.options.calibration.cache;
  return cache.empty() ? calibration::Ranges() : calibration::read_cache(cache);
}

onnx::Model unpack_source(const EngineImage& image) {
  return onnx::read_model(image.source.bytes.text(), [&](const onnx::ExternalData& data) {
    size_t index = image.pool.size();
    std::from_chars(data.location.data(), data.location.data() + data.location.size(), index);
    return blob_at(image, index);
  });
}

Plan unpack_plan(const EngineImage& image) {
  return read_plan(image.plan.bytes.text(), [&](size_t index) { return blob_at(image, index); });
}

std::string why_unfit(const EngineImage& image, const Target& target) {
  if (image.plan_version != plan_version) {
    return fmt::format("it was built by a release with plan version {}, and this one has {}", image.plan_version,
                       plan_version);
  }
  if (runs_on(image.target, target)) return {};
  return fmt::format("it was built for {}, and this is {}", target_text(image.target), target_text(target));
}

}  // namespace ingot
