// call_time ENGINE: the microseconds of one call from C++, for bench/python_overhead.py.
// The engine takes a float32 "x" of 16 elements, and gives a "y" like it.

#include <ingot/ingot.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

/// The median over many short batches, as in python_overhead.py.
template <typename Call>
double microseconds(const Call& call) {
  constexpr int batch = 20;
  std::vector<double> times(500);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < batch; ++repeat) call();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / batch;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int count, char** words) try {
  if (count != 2) return std::fputs("usage: call_time ENGINE\n", stderr), 2;
  const auto engine = ingot::Engine::load(words[1]);
  ingot::Tensor x(ingot::DataType::float32, {16});
  const std::map<std::string, ingot::Tensor> inputs = {{"x", x}};

  // Two other contexts lend their outputs as memory on the device.
  ingot::Context context = engine.create_context();
  std::vector<ingot::Context> lenders;
  for (const char* name : {"x", "y"}) {
    ingot::Context& lender = lenders.emplace_back(engine.create_context());
    lender.bind("x", ingot::TensorView::of(x));
    lender.enqueue();
    lender.wait();
    context.bind(name, lender.output("y"));
  }
  const double run = microseconds([&] { engine.run(inputs); });
  const double bound = microseconds([&] {
    context.enqueue();
    context.wait();
  });
  std::printf("%f %f\n", run, bound);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
