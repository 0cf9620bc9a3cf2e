#include "base/io/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parallel.h"
#include "support/tensors.h"

namespace ingot {
namespace {

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override {
    unlink(path().c_str());
    EXPECT_EQ(rmdir(folder_.c_str()), 0) << "a draft was left behind";
  }
  std::string path() const { return folder_ + "/file"; }

 private:
  std::string folder_ = testing::TempDir() + "ingot-XXXXXX";
};

TEST_F(Files, AnUnfinishedWriteKeepsTheOlderFile) {
  write_file(path(), "older");
  AtomicFile(path()).write("newer");
  EXPECT_EQ(read_file(path()).text(), "older");
  write_file(path(), "newer");
  EXPECT_EQ(read_file(path(), 1, 3).text(), "ewe");
}

TEST_F(Files, ANewFileFollowsTheUmaskAndAReplacedOneKeepsItsMode) {
  const auto mode_after_writing = [&] {
    write_file(path(), "content");
    struct stat status{};
    EXPECT_EQ(stat(path().c_str(), &status), 0);
    return status.st_mode & 07777;
  };
  const mode_t mask = umask(022);
  EXPECT_EQ(mode_after_writing(), 0644);
  for (const mode_t mode : {0600, 0640, 0666, 0444}) {
    EXPECT_EQ(chmod(path().c_str(), mode), 0);
    EXPECT_EQ(mode_after_writing(), mode);
  }
  umask(mask);
}

TEST_F(Files, ErrorsNameTheFileAndTheCause) {
  EXPECT_TRUE(test::fails_with(Code::io, path() + "\": cannot read it: No such file", [&] { read_file(path()); }));
  EXPECT_TRUE(test::fails_with(Code::io, "free some space", [] { write_file("/dev/full", "x"); }));
}

TEST(RunInParallel, RunsEachJobOnceAndRethrows) {
  std::vector<int> runs(100);
  run_in_parallel(100, [&](int64_t job) { ++runs[job]; });
  EXPECT_EQ(runs, std::vector<int>(100, 1));
  EXPECT_TRUE(test::fails_with(Code::io, "job", [] { run_in_parallel(9, [](int64_t) { fail(Code::io, "job"); }); }));
}

}  // namespace
}  // namespace ingot
