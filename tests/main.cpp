// The entry point of every C++ suite. Under INGOT_TEST_REQUIRE_GPU=1 a skipped test fails, unless its reason starts
// with "optional:". tests/conftest.py applies the same rule to the Python tests.

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

namespace {

bool requires_gpu() {
  const char* value = std::getenv("INGOT_TEST_REQUIRE_GPU");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

class SkipsFail : public testing::EmptyTestEventListener {
  // Listeners end a test in reverse order, so the default printer sees this failure and prints no "SKIPPED" for CTest.
  void OnTestEnd(const testing::TestInfo& test) override {
    for (int i = 0; i < test.result()->total_part_count(); ++i) {
      const testing::TestPartResult part = test.result()->GetTestPartResult(i);
      if (part.skipped() && !std::string_view(part.message()).starts_with("optional:")) {
        ADD_FAILURE_AT(part.file_name(), part.line_number())
            << "INGOT_TEST_REQUIRE_GPU forbids this skip: " << part.message();
      }
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  // The tests of 16 bits need them on any CPU, however slow.
  setenv("INGOT_CPU_EMULATE_HALF", "1", 0);
  testing::InitGoogleTest(&argc, argv);
  if (requires_gpu()) testing::UnitTest::GetInstance()->listeners().Append(new SkipsFail);
  return RUN_ALL_TESTS();
}
