// Programs allocate these types themselves. A struct may gain a field, but then INGOT_SOVERSION must go up.

#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

TEST(PublicTypes, KeepTheirSizesWithinASoname) {
  ASSERT_EQ(INGOT_SOVERSION, 1) << "pin the sizes of the new soname";
  EXPECT_EQ(sizeof(BuildOptions), 496);
  EXPECT_EQ(sizeof(Calibration), 152);
  EXPECT_EQ(sizeof(Context), 16);
  EXPECT_EQ(sizeof(ContextOptions), 4);
  EXPECT_EQ(sizeof(Device), 8);
  EXPECT_EQ(sizeof(Dimension), 40);
  EXPECT_EQ(sizeof(Engine), 16);
  EXPECT_EQ(sizeof(Error), 40);
  EXPECT_EQ(sizeof(GeneratedToken), 16);
  EXPECT_EQ(sizeof(GenerationRequest), 136);
  EXPECT_EQ(sizeof(Generator), 16);
  EXPECT_EQ(sizeof(GeneratorOptions), 520);
  EXPECT_EQ(sizeof(LoadOptions), 104);
  EXPECT_EQ(sizeof(Network), 16);
  EXPECT_EQ(sizeof(NodeInfo), 144);
  EXPECT_EQ(sizeof(Plugin), 16);
  EXPECT_EQ(sizeof(Progress), 48);
  EXPECT_EQ(sizeof(ShapeRange), 72);
  EXPECT_EQ(sizeof(Tensor), 48);
  EXPECT_EQ(sizeof(TensorInfo), 64);
  EXPECT_EQ(sizeof(TensorView), 48);
  EXPECT_EQ(sizeof(WindowOptions), 72);
}

}  // namespace
}  // namespace ingot::test
