#include "base/parallel.h"
#include "compat/trtexec/inference_stream.h"

namespace ingot::exec {
namespace {

/// A CPU reads the inputs where they are, and has finished when `enqueue` returns.
class CpuStream final : public InferenceStream {
 public:
  explicit CpuStream(const InferenceSetup& setup)
      : clock_(setup.clock),
        context_(setup.engine.create_context({.threads = std::max(1, available_cores() / setup.timing.streams)})) {
    for (auto [name, tensor] : setup.inputs) context_.bind(name, TensorView::of(tensor));
  }

  void start(std::vector<Query>& queries) override {
    const double before = clock_.ms();
    context_.enqueue();
    const double after = clock_.ms();
    queries.push_back({{before, after}, {before, before}, {before, after}, {after, after}});
  }
  void finish(std::vector<Query>& /*queries*/) override { context_.wait(); }
  Context& context() override { return context_; }

 private:
  const cli::Stopwatch& clock_;
  Context context_;
};

}  // namespace

std::unique_ptr<InferenceStream> make_cpu_stream(const InferenceSetup& setup) {
  return std::make_unique<CpuStream>(setup);
}

}  // namespace ingot::exec
