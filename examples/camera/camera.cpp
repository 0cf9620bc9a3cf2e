// Two models watch one camera, each on a thread of its own, through a ring of 8 buffers in device memory.
// After two rounds of the ring, a frame costs each model one CUDA graph launch and no allocation.
//
//   camera FIRST.onnx SECOND.onnx [FRAMES]
//
// Both models take one float32 image of the same shape.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <thread>

#include "frames.h"

namespace {

constexpr int ring_size = 8;

ingot::Engine build_engine(const char* path) {
  ingot::BuildOptions options;
  if (!has_cuda_runtime) options.device = ingot::Device::cpu();
  return ingot::build(ingot::Network::from_onnx(path), options);
}

std::vector<Frame> make_ring(const ingot::Engine& engine) {
  ingot::Shape shape;
  for (const ingot::Dimension& dimension : engine.inputs().at(0).shape) {
    shape.push_back(dimension.size < 0 ? 1 : dimension.size);
  }
  std::vector<Frame> ring;
  for (int slot = 0; slot < ring_size; ++slot) {
    ingot::Tensor picture(ingot::DataType::float32, shape);
    std::fill_n(picture.data<float>(), picture.element_count(), static_cast<float>(slot) / ring_size);
    ring.emplace_back(picture, engine.device());
  }
  return ring;
}

/// Returns the frames per second, once warm.
double watch(const ingot::Engine& engine, const std::vector<Frame>& ring, int frames) {
  const int half_the_cores = static_cast<int>(std::max(1U, std::thread::hardware_concurrency() / 2));
  ingot::Context context = engine.create_context({.threads = half_the_cores});
  const auto look_at = [&](int frame) {
    context.bind(engine.inputs()[0].name, ring[frame % ring_size].view());
    context.enqueue();
    context.wait();  // The results are now in context.output(name).
  };
  for (int frame = 0; frame < 2 * ring_size; ++frame) look_at(frame);

  const size_t warm_bytes = context.memory_bytes();
  const auto start = std::chrono::steady_clock::now();
  for (int frame = 0; frame < frames; ++frame) look_at(frame);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (context.memory_bytes() != warm_bytes) throw std::runtime_error("the context grew after its warm-up");
  return frames / seconds.count();
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::fputs("usage: camera FIRST.onnx SECOND.onnx [FRAMES]\n", stderr);
    return 2;
  }
  try {
    const int frames = count > 3 ? std::stoi(words[3]) : 1000;
    const ingot::Engine first = build_engine(words[1]);
    const ingot::Engine second = build_engine(words[2]);
    const std::vector<Frame> ring = make_ring(first);
    auto first_rate = std::async(std::launch::async, [&] { return watch(first, ring, frames); });
    auto second_rate = std::async(std::launch::async, [&] { return watch(second, ring, frames); });
    std::printf("%.0f and %.0f frames a second on %s\n", first_rate.get(), second_rate.get(),
                to_string(first.device()).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
