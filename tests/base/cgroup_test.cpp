#include "base/io/cgroup.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace ingot {
namespace {

/// A folder that stands for both /proc/self and the mounted hierarchies.
class Cgroups : public testing::Test {
 protected:
  ~Cgroups() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) {
    const std::filesystem::path path = folder_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::app) << text << "\n";
  }

  void mount(const std::string& root, const std::string& name, const std::string& type_and_options) {
    write("mountinfo", fmt::format("30 25 0:26 {} {}/{} rw shared:4 - {}", root, folder_, name, type_and_options));
  }

  std::string folder_ = fmt::format("{}/cgroups_{}", testing::TempDir(), getpid());
};

TEST_F(Cgroups, TakeTheTightestQuotaOfNestedGroups) {
  mount("/", "v2", "cgroup2 cgroup2 rw");
  write("cgroup", "0::/pods/one/main");
  write("v2/pods/one/main/cpu.max", "max 100000");
  EXPECT_EQ(cgroup_cores(folder_), std::nullopt);
  write("v2/pods/one/cpu.max", "800000 100000");
  write("v2/pods/cpu.max", "250000 100000");
  write("v2/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(cgroup_cores(folder_), 3);
}

TEST_F(Cgroups, ReadVersion1BelowAContainersRoot) {
  mount("/docker/abc", "cpuset", "cgroup cgroup rw,cpuset");
  mount("/docker/abc", "cpu", "cgroup cgroup rw,cpu,cpuacct");
  write("cgroup", "5:cpuset:/elsewhere\n3:cpu,cpuacct:/docker/abc/job\n0::/");
  for (const std::string group : {"cpu", "cpu/job"}) write(group + "/cpu.cfs_period_us", "50000");
  write("cpu/cpu.cfs_quota_us", "-1");
  write("cpu/job/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(cgroup_cores(folder_), 2);
}

TEST_F(Cgroups, SetNoLimitWhereThereAreNone) {
  EXPECT_EQ(cgroup_cores(folder_), std::nullopt);
}

}  // namespace
}  // namespace ingot
