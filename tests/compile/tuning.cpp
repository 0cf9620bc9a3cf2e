#include "tuning.h"

#include <filesystem>

#include "base/hash.h"
#include "faulty/backend.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "plan/archive/archive.h"

namespace ingot::test {

Tuning::Tuning(Device device)
    : device_(device), folder_(testing::TempDir() + "ingot-tuning-XXXXXX"), worker_{own_folder() + "/faulty_worker"} {
  options_.device = device;
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  setenv("XDG_CACHE_HOME", folder_.c_str(), 1);
}

Tuning::~Tuning() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Plan Tuning::lowered(std::string_view graph) const {
  Plan plan = {backend_for(device_.kind).open(device_.ordinal)->target(), {}, lower(parse_graph(graph), device_.kind)};
  for (int id = 0; id < 4; ++id) plan.options.typical_sizes.set(id, 24);
  return plan;
}

Plan Tuning::tuned(Plan plan, const std::string& faults) {
  setenv(faults_variable, faults.c_str(), 1);
  warnings_.clear();
  log_.clear();
  const auto logger = [&](Severity severity, const std::string& message) {
    if (severity == Severity::warning) warnings_.push_back(message);
    log_ += message + "\n";
  };
  assign_tactics(plan, faulty_backend(device_.kind), options_, Reporter(logger, options_.progress), worker_);
  return plan;
}

std::string Tuning::winner(const std::string& faults, std::string_view graph) {
  return tuned(lowered(graph), faults).main.steps.at(0).tactic.name;
}

std::string bytes_of(const Plan& plan) {
  return write_plan(plan, [](const Bytes& blob) { return hash_bytes(blob.text()); });
}

}  // namespace ingot::test
