// The file's metadata follows the option table.

#include <gtest/gtest.h>

#include "engine_file/container.h"
#include "options/table.h"

namespace ingot {

bool operator==(const ShapeRange& a, const ShapeRange& b) {  // NOLINT(misc-use-internal-linkage): std::map finds it.
  return a.min == b.min && a.opt == b.opt && a.max == b.max;
}

namespace {

TEST(OptionTable, AFileHoldsTheStoredOptionsAndNoOthers) {
  BuildOptions given = {.device = Device::cpu(),
                        .precision = Precision::int8,
                        .shapes = {{"x", {{1}, {2}, {3}}}},
                        .io_types = {{"x", DataType::float16}},
                        .workspace_limit = 5,
                        .exclude_tactics = {"cudnn/*"},
                        .time_limit = 7,
                        .timing_cache = "timings",
                        .streams = 3,
                        .calibration = {.path = "samples", .percentile = 90, .plain = true, .timing_only = true},
                        .max_error = 0.5,
                        .float_layers = {"head"},
                        .weights = Weights::int4};
  std::string file;
  write_engine(pack_engine({.opsets = {{"", 20}}}, given, {}, nullptr), [&](std::string_view piece) { file += piece; });
  const BuildOptions loaded = read_engine(Bytes::copy_of(file)).options;
  const BuildOptions defaults;
  for_each_build_option([&](auto member, const BuildOption& option, auto /*set*/) {
    SCOPED_TRACE(option.keyword != nullptr ? option.keyword : "an option with no keyword");
    using Type = std::remove_reference_t<decltype(field(given, member))>;
    if constexpr (std::is_same_v<Type, std::vector<Plugin>> || !std::equality_comparable<Type>) {
      EXPECT_EQ(option.stored, Stored::no);
    } else if (option.stored == Stored::yes) {
      EXPECT_FALSE(field(given, member) == field(defaults, member)) << "give it a value above";
      EXPECT_TRUE(field(loaded, member) == field(given, member));
    } else {
      EXPECT_TRUE(field(loaded, member) == field(defaults, member));
    }
  });
}

}  // namespace
}  // namespace ingot
