// Plugins from libraries, and their trial in the worker.

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "plugin/helpers.h"

namespace ingot::test {
namespace {

Plugin from_library(const std::string& name, const std::string& path = probes_path()) {
  const std::vector<Plugin> plugins = Plugin::load(path);
  return *std::ranges::find(plugins, name, &Plugin::name);
}

/// A library that nothing has loaded yet.
std::string copy_of_probes(const std::string& name) {
  const std::string path = fmt::format("{}ingot-{}-{}.so", testing::TempDir(), name, getpid());
  std::filesystem::copy_file(probes_path(), path, std::filesystem::copy_options::overwrite_existing);
  return path;
}

TEST(Library, MayBeClosedByTheCallerWhoLoadedIt) {
  const std::string path = copy_of_probes("closed");
  void* library = dlopen(path.c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr);
  IngotMessage message = {};
  const Plugin plugin(*reinterpret_cast<decltype(ingot_plugin)*>(dlsym(library, "ingot_plugin"))(0, &message));
  dlclose(library);
  std::filesystem::remove(path);
  EXPECT_TRUE(multiplies_by(build_untimed(around(plugin, {{"factor", 4.0F}})), 4));
}

TEST(Library, IsStillTriedAfterItsFileIsDeleted) {
  const std::string path = copy_of_probes("deleted");
  const Plugin plugin = from_library("Faulty", path);
  std::filesystem::remove(path);
  EXPECT_TRUE(fails_with(Code::plugin, "past the end", [&] { build_untimed(around(plugin, {{"fault", "overrun"}})); }));
}

TEST(Library, PassesItsTrialWithTheModelsOwnConstants) {
  Network network = around(from_library("Scale"), {{"factor", 2.0F}});
  network.add_node(from_library("Pick"), {"y", network.constant(Tensor::from<int64_t>({1}, {3}))}, {"", "picked"});
  network.mark_output("picked");
  std::string log;
  const Engine engine =
      build(network, {.time_limit = 0, .logger = [&](Severity, const std::string& line) { log += line; }});
  EXPECT_THAT(log, testing::HasSubstr("\"test.Scale\" (version 1) passed its trial"));
  EXPECT_THAT(log, testing::HasSubstr("\"test.Pick\" (version 3) passed its trial"));
  EXPECT_TRUE(close_to(engine.run({{"x", floats({1, 2, 3, 4})}}).at("picked"), floats({8})));
}

TEST(Library, MayRefuseMadeUpValuesInItsTrial) {
  std::string warnings;
  const Logger logger = [&](Severity severity, const std::string& line) {
    if (severity == Severity::warning) warnings += line;
  };
  const Engine engine =
      build(around(from_library("Faulty"), {{"fault", "throw"}}), {.time_limit = 0, .logger = logger});
  EXPECT_THAT(warnings, testing::HasSubstr("was not fully tried"));
  EXPECT_TRUE(fails_with(Code::plugin, "out of tea", [&] { multiplies_by(engine, 2); }));
}

struct Fault {
  const char* name;
  const char* report;
};

void PrintTo(const Fault& fault, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << fault.name;
}

class PlantedFault : public testing::TestWithParam<Fault> {};

TEST_P(PlantedFault, FailsTheBuildByNameAndLeavesTheDeviceUsable) {
  const Plugin plugin = from_library("Faulty");
  EXPECT_TRUE(fails_with(
      Code::plugin, std::string("node \"probe\" (Faulty): plugin \"test.Faulty\" (version 1) ") + GetParam().report,
      [&] { build_untimed(around(plugin, {{"fault", GetParam().name}})); }));
  EXPECT_TRUE(multiplies_by(build_untimed(around(plugin)), 2));
}

// A wild pointer breaks a GPU, crashes a CPU, and makes a sanitizer exit.
INSTANTIATE_TEST_SUITE_P(Library, PlantedFault,
                         testing::Values(Fault{"crash in shapes", "crashed with SIGABRT"},
                                         Fault{"abort", "crashed with SIGABRT"}, Fault{"exit", "exited with status 0"},
                                         Fault{"wild pointer", ""},
                                         Fault{"overrun", "wrote past the end of its output 0"},
                                         Fault{"underrun", "wrote before the start of its output 0"},
                                         Fault{"input", "wrote into its input 0"},
                                         Fault{"workspace", "wrote past the end of its workspace"}));

}  // namespace
}  // namespace ingot::test
