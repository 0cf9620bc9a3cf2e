// A quick, seeded run of the fuzz targets, which needs no libFuzzer.

#include <gtest/gtest.h>

#include <random>

#include "targets/targets.h"

namespace ingot::test {

void PrintTo(const FuzzTarget& target, std::ostream* out) {
  *out << target.name;
}

namespace {

void mutate(std::string& bytes, std::mt19937_64& random) {
  if (bytes.empty()) return;
  // Weights fill the middle of a file, so its ends get more than their share.
  const size_t distance = random() % std::min<size_t>(bytes.size(), random() % 2 == 0 ? 1024 : bytes.size());
  const size_t at = random() % 2 == 0 ? distance : bytes.size() - 1 - distance;
  switch (random() % 8) {
    case 0: bytes.resize(at); break;
    case 1: bytes.erase(at, 1 + random() % 8); break;
    case 2: bytes.insert(at, bytes.substr(random() % bytes.size(), 1 + random() % 16)); break;
    case 3: bytes.replace(at, 9, 9, '\xff'); break;
    case 4: bytes[at] = static_cast<char>(random()); break;
    case 5: bytes[at] = static_cast<char>(random() % 4); break;
    default: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
  }
}

class Reader : public testing::TestWithParam<FuzzTarget> {};

TEST_P(Reader, TakesSoundInputAndSurvivesDamage) {
  const FuzzTarget& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) EXPECT_TRUE(target.read(seed));

  int refused = 0;
  for (uint64_t round = 0; round < 2000; ++round) {
    std::mt19937_64 random(round);
    std::string input = seeds[round % seeds.size()];
    for (uint64_t changes = 1 + random() % 2; changes > 0; --changes) mutate(input, random);
    try {
      refused += target.read(input) ? 0 : 1;
    } catch (const std::exception& error) {
      ADD_FAILURE() << "round " << round << ": " << error.what();
    }
  }
  EXPECT_GT(refused, 200);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Reader, testing::ValuesIn(fuzz_targets().begin(), fuzz_targets().end()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::test
