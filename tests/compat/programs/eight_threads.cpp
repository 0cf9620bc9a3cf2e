// eight_threads ENGINE: threads create, run and delete contexts of one engine, which has one float input and output.

#include <memory>
#include <thread>

#include "common.h"

using namespace nvinfer1;

namespace {

std::vector<float> runInNewContext(ICudaEngine& engine, int seed) {
  const std::unique_ptr<IExecutionContext> context(engine.createExecutionContext());
  REQUIRE(context);
  const char* in = engine.getIOTensorName(0);
  const char* out = engine.getIOTensorName(1);
  Dims dims = engine.getTensorShape(in);
  if (dims.d[0] == -1) dims.d[0] = 1 + seed % 2;
  REQUIRE(context->setInputShape(in, dims));
  const size_t count = volume(context->getTensorShape(out));
  Buffer input(volume(dims)), output(count);
  REQUIRE(context->setTensorAddress(in, input.data()) && context->setTensorAddress(out, output.data()));

  cudaStream_t stream;
  CUDA(cudaStreamCreate(&stream));
  input.upload(makeValues(volume(dims), seed), stream);
  for (int run = 0; run < 4; ++run) REQUIRE(context->enqueueV3(stream));
  std::vector<float> result = output.download(count, stream);
  CUDA(cudaStreamDestroy(stream));
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  Logger logger;
  const std::vector<char> plan = readFile(argv[1]);
  const std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  const std::unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan.data(), plan.size()));
  REQUIRE(engine);

  // The threads go first, so that they also race to be the first to run.
  constexpr int threadCount = 8;
  std::vector<std::vector<float>> results(threadCount);
  std::vector<std::thread> threads;
  for (int seed = 0; seed < threadCount; ++seed) {
    threads.emplace_back([&, seed] {
      results[seed] = runInNewContext(*engine, seed);
      for (int round = 0; round < 4; ++round) REQUIRE(runInNewContext(*engine, seed) == results[seed]);
    });
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE(results[0] != results[1]);
  for (int seed = 0; seed < threadCount; ++seed) REQUIRE(runInNewContext(*engine, seed) == results[seed]);
}
