#include "tune/timing_cache.h"

#include <filesystem>
#include <thread>

#include "tuning.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CacheFile : public Tuning {
 protected:
  TimingCache opened(const std::optional<std::string>& path) {
    return {path, Reporter([this](Severity, const std::string& message) { warnings_.push_back(message); })};
  }

  const Ranking ranking_ = {{"library/algorithm", {'\0', '\n', '\t', '\xff'}},
                            {{"other", RejectedTactic::Reason::faulty, 0.1, "a\tb\n"}}};
  const std::string path_ = folder_ + "/timings";
};

TEST_F(CacheFile, KeepsWinnersAndBansAtTheSecondFailure) {
  opened(path_).add_winner("step", ranking_);
  opened(path_).add_failure("device", "bad");
  EXPECT_THAT(opened(path_).winners("step"), ElementsAre(ranking_));
  EXPECT_THAT(opened(path_).banned("device"), IsEmpty());
  opened(path_).add_failure("device", "bad");
  EXPECT_THAT(opened(path_).banned("device"), ElementsAre("bad"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CacheFile, ItsFailuresCanBeReadAloneAndWithoutWriting) {
  EXPECT_THAT(TimingCache::failures_only(path_).banned("device"), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(path_));
  opened(path_).add_winner("step", ranking_);
  opened(path_).add_failure("device", "bad");
  TimingCache::failures_only(path_).add_failure("device", "bad");
  EXPECT_THAT(TimingCache::failures_only(path_).banned("device"), IsEmpty());
  opened(path_).add_failure("device", "bad");
  EXPECT_THAT(TimingCache::failures_only(path_).banned("device"), ElementsAre("bad"));
  EXPECT_THAT(TimingCache::failures_only(path_).winners("step"), IsEmpty());
}

TEST_F(CacheFile, BuildsThatWriteAtOnceLoseNothing) {
  {
    std::vector<std::jthread> builds;
    for (int build = 0; build < 4; ++build) {
      builds.emplace_back([&] {
        TimingCache cache(path_, {});
        for (int step = 0; step < 200; ++step) cache.add_winner(std::to_string(step), ranking_);
      });
    }
  }
  const TimingCache cache = opened(path_);
  for (int step = 0; step < 200; ++step) EXPECT_EQ(cache.winners(std::to_string(step)).size(), 4);
}

TEST_F(CacheFile, DamageAnywhereCostsAtMostOneRecord) {
  opened({}).add_winner("first", ranking_);
  opened({}).add_winner("second", ranking_);
  const std::string path = cache_folder() + "/timings";
  const std::string sound(read_file(path).text());
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string altered = sound;
    altered[at] ^= 1;
    write_file(path, altered);
    std::vector<Ranking> found = opened({}).winners("first");
    for (const Ranking& ranking : opened({}).winners("second")) found.push_back(ranking);
    EXPECT_THAT(found, ElementsAre(ranking_)) << "byte " << at;

    write_file(path, sound.substr(0, at));
    opened({}).add_winner("third", ranking_);
    EXPECT_THAT(opened({}).winners("third"), ElementsAre(ranking_)) << "cut at " << at;
  }
}

TEST_F(CacheFile, AFirstRecordThatWasCutShortIsNoOtherKindOfFile) {
  opened(path_).add_failure("device", "bad");
  const std::string sound(read_file(path_).text());
  for (size_t length = 0; length < sound.size(); ++length) {
    write_file(path_, sound.substr(0, length));
    for (int failure = 0; failure < 2; ++failure) opened(path_).add_failure("device", "worse");
    EXPECT_THAT(opened(path_).banned("device"), ElementsAre("worse")) << "cut at " << length;
  }
}

TEST_F(CacheFile, AnotherKindOfFileIsLeftAlone) {
  write_file(path_, "a model, say");
  TimingCache cache = opened(path_);
  cache.add_winner("step", ranking_);
  EXPECT_EQ(read_file(path_).text(), "a model, say");
  EXPECT_THAT(cache.winners("step"), ElementsAre(ranking_));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("it holds something else")));
}

TEST_F(CacheFile, APathThatCannotBeUsedIsAWarning) {
  opened(folder_).add_winner("step", ranking_);
  opened(folder_ + "/missing/timings").add_winner("step", ranking_);
  opened("").add_winner("step", ranking_);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("it is not a file"), HasSubstr("No such file")));
}

}  // namespace
}  // namespace ingot::test
