#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/io/file.h"
#include "passes/optimized.h"

namespace ingot::test {
namespace {

TEST(Dumps, ShowTheGraphBeforeAndAfterEachPass) {
  const std::string folder = testing::TempDir() + "ingot_dumps_" + std::to_string(getpid());
  setenv("INGOT_DUMP_IR", folder.c_str(), 1);
  optimized("x = input float32[2]\n y = pow(x, 2)\n output y");
  unsetenv("INGOT_DUMP_IR");
  EXPECT_EQ(work_in(parse_graph(read_file(folder + "/00_import.ir").text())), "pow");
  EXPECT_EQ(work_in(parse_graph(read_file(folder + "/04_simplify_algebra.ir").text())), "mul");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace ingot::test
