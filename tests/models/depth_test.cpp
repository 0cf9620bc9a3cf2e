#include <gtest/gtest.h>
#include <pthread.h>

#include "compile/optimize.h"
#include "graph/builder.h"
#include "lower/lower.h"

namespace ingot::test {
namespace {

/// Any recursion through the nodes would need more than the few bytes that this leaves for each.
constexpr int deep_graph_nodes = 12000;
constexpr size_t small_stack_bytes = size_t{384} << 10;

void* count_steps_of_a_deep_graph(void* count) {
  Builder builder;
  Value x = builder.input("x", {DataType::float32, {4, 4}});
  const Value weights = builder.input("weights", x.type());
  for (int node = 0; node < deep_graph_nodes; node += 2) {
    // First a chain that fuses entirely, then a chain of separate steps.
    const Value branch = node < deep_graph_nodes / 2 ? builder.map(Function::sin, {x}) : builder.matmul({x, weights});
    x = builder.map(Function::add, {x, branch});
  }
  builder.output("y", x);
  *static_cast<size_t*>(count) = lower(passes::optimize(builder.finish(), {}), Device::Kind::cpu).steps.size();
  return nullptr;
}

TEST(Pipeline, CompilesADeepGraphOnASmallStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, small_stack_bytes), 0);
  pthread_t thread;
  size_t steps = 0;
  ASSERT_EQ(pthread_create(&thread, &attributes, count_steps_of_a_deep_graph, &steps), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);

  constexpr int matmuls = deep_graph_nodes / 4;
  EXPECT_GT(steps, matmuls);
  EXPECT_LT(steps, matmuls + deep_graph_nodes / 100);
}

}  // namespace
}  // namespace ingot::test
