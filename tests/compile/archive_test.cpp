#include "plan/archive/archive.h"

#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "plan/text.h"
#include "support/tensors.h"
#include "tuning.h"

namespace ingot::test {
namespace {

constexpr std::string_view every_kind_of_step = R"(
    size batch min=1 max=64
    x = input f32[batch, 6, n, 4]; ids = input i64[batch, 3]; k = input i64[]; flag = input bool[]
    w = constant f32[4, 3, 3, 4] random(1); b = constant f32[4] random(2); p = constant f32[4, 4] random(3)
    c = conv(x, w, b) pads_begin=[1, 1] pads_end=[1, 1] has_bias=true activation=leaky_relu alpha=0.1
    m = matmul(c, p)
    a = attention(m, m, c) scale=0.3 causal=true
    r = reindex(a) [batch, 9] source=[i0, (i1 + 2)%6, min(i1, n - 1), i1/3] guards=[n - 1] fill=-inf
    s = softmax(r) axis=1
    g = gather(s, ids) source=[i0, d0]
    u = scatter(s, g, ids) target=[i0, d0] combine=sum
    total = scan(u) axis=1 reverse=true
    read_size(k) defines=[count]
    v, at = top_k(total) k=count axis=1
    z = if(flag, b) f32[4] then_branch={ y = input f32[4]; e = exp(y); output e } else_branch={ y = input f32[4]; output y }
    l = loop(k, flag, z) f32[4] carried=1 body={
      trip = input i64[]; go = input bool[]; y = input f32[4]; e = add(y, 1); output go, e
    }
    output v, at, l)";

class Archive : public Tuning {
 protected:
  Archive() {
    options_.time_limit = 0;
    plan_ = tuned(lowered(every_kind_of_step), "honest");
    bytes_ = write_plan(plan_, [&](const Bytes& blob) {
      blobs_.push_back(blob);
      return blobs_.size() - 1;
    });
  }

  Plan read(std::string_view bytes) const {
    return read_plan(bytes, [&](uint64_t number) {
      if (number >= blobs_.size()) fail(Code::invalid_engine, "there is no such blob");
      return blobs_[number];
    });
  }

  Plan plan_;
  std::string bytes_;
  std::vector<Bytes> blobs_;
};

TEST_F(Archive, APlanComesBackTheSameAndSharesItsBlobs) {
  const Plan copy = read(bytes_);
  EXPECT_EQ(to_string(copy.main), to_string(plan_.main));
  EXPECT_EQ(bytes_of(copy), bytes_of(plan_));
  EXPECT_EQ(copy.target, plan_.target);
  EXPECT_EQ(copy.options.typical_sizes, plan_.options.typical_sizes);
  for (size_t at = 0; at < copy.main.steps.size(); ++at) {
    EXPECT_EQ(copy.main.steps[at].inputs, plan_.main.steps[at].inputs);
    EXPECT_EQ(copy.main.steps[at].code.data(), plan_.main.steps[at].code.data());
  }
  for (size_t at = 0; at < copy.main.buffers.size(); ++at) {
    if (copy.main.buffers[at].role != Buffer::Role::constant) continue;
    EXPECT_EQ(copy.main.buffers[at].constant.raw_data(), plan_.main.buffers[at].constant.raw_data());
  }
}

TEST_F(Archive, ItsBytesDoNotChangeUnnoticed) {
  Plan plan = lowered(every_kind_of_step);
  plan.target = {};
  const std::string bytes = write_plan(plan, [](const Bytes& blob) { return blob.size(); });
  EXPECT_EQ(fmt::format("{} {}", plan_version, digest(bytes)), "9 bcde276ab6a0c21b30f312201da0e1c1")
      << "raise plan_version, unless only lowering has changed and older plans still mean the same";
}

TEST_F(Archive, AStepTravelsWithItsCode) {
  const Step& step = plan_.main.steps[0];
  const LoneStep copy = read_step(write_step(step, {plan_.options.typical_sizes, true, 123}));
  EXPECT_EQ(std::get<op::Conv>(copy.step.work), std::get<op::Conv>(step.work));
  EXPECT_EQ(copy.step.tactic, step.tactic);
  EXPECT_EQ(copy.step.code.text(), "code for test/honest");
  EXPECT_TRUE(copy.options.allow_tf32);
  EXPECT_EQ(copy.options.workspace_limit, 123);
}

TEST_F(Archive, ACutPlanIsRefused) {
  for (size_t length = 0; length < bytes_.size(); length += 5) {
    EXPECT_TRUE(fails_with(Code::invalid_engine, "damaged", [&] { read(bytes_.substr(0, length)); })) << length;
  }
  EXPECT_TRUE(fails_with(Code::invalid_engine, "bytes follow", [&] { read(bytes_ + "x"); }));
}

TEST_F(Archive, AnAlteredPlanIsRefusedOrStillHoldsTogether) {
  std::mt19937 random(1);
  int refused = 0;
  for (size_t at = 0; at < bytes_.size(); ++at) {
    std::string altered = bytes_;
    altered[at] = static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
    try {
      const Program program = read(altered).main;
      for (const Step& step : program.steps) {
        for (const View& view : step.inputs) ASSERT_LT(static_cast<size_t>(view.buffer), program.buffers.size());
      }
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::invalid_engine) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(Archive, AKeyIgnoresNamesAndContentsButNotShapesOrOptions) {
  const auto key = [&](std::string_view graph, bool allow_tf32 = false) {
    return step_key(lowered(graph).main.steps.at(0), {{}, allow_tf32});
  };
  const std::string base = key("x = input f32[n, 8]; w = constant f32[8, 4] random(1); y = matmul(x, w); output y");
  EXPECT_EQ(base,
            key("e = input f32[]; a = input f32[m, 8]; b = constant f32[8, 4] random(2); c = matmul(a, b); output c"));
  EXPECT_NE(base, key("x = input f32[n, 8]; w = constant f32[8, 5] random(1); y = matmul(x, w); output y"));
  EXPECT_NE(base, key("x = input f32[n, 8]; w = input f32[8, 4]; y = matmul(x, w); output y"));
  EXPECT_NE(base,
            key("size n max=9; x = input f32[n, 8]; w = constant f32[8, 4] random(1); y = matmul(x, w); output y"));
  EXPECT_NE(base, key("x = input f32[n, 8]; w = constant f32[8, 4] random(1); y = matmul(x, w); output y", true));
}

}  // namespace
}  // namespace ingot::test
