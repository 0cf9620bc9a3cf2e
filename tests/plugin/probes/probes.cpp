#include "probes.h"

#include <cstdlib>

namespace probes {

void multiply([[maybe_unused]] const Call& call, const float* from, float* to, int64_t count, float factor) {
#ifdef WITH_CUDA
  if (call.device() >= 0) return multiply_on_gpu(call.stream(), from, to, count, factor);
#endif
  for (int64_t at = 0; at < count; ++at) to[at] = from[at] * factor;
}

void Scale::cpu(const Call& call) const {
  auto* scratch = static_cast<float*>(call.workspace());
  multiply(call, call.input(0).data<float>(), scratch, call.input(0).element_count(), factor);
  multiply(call, scratch, call.output(0).data<float>(), call.input(0).element_count(), 1);
  const std::lock_guard lock(census->mutex);
  census->instances.insert(this);
  census->workspaces.insert(scratch);
  ++census->calls;
}

void Waiting::cpu(const Call& call) {
  multiply(call, call.input(0).data<float>(), call.output(0).data<float>(), call.input(0).element_count(), 2);
}

#ifdef WITH_CUDA
void Waiting::cuda(const Call& call) {
  multiply_through_host(call.stream(), call.input(0).data<float>(), call.output(0).data<float>(),
                        call.input(0).element_count(), 2);
}
#endif

Types Faulty::outputs(const Types& inputs) const {
  if (fault == "crash in shapes") std::abort();
  if (fault == "throw in shapes") throw std::runtime_error("no shape pleases it");
  if (fault == "no outputs") return {};
  if (fault == "negative size") return {{inputs.at(0).type, {-1}}};
  return {inputs.at(0)};
}

void Faulty::cpu(const Call& call) const {
  const float* x = call.input(0).data<float>();
  float* y = call.output(0).data<float>();
  const int64_t count = call.input(0).element_count();
  if (fault == "abort") std::abort();
  if (fault == "exit") std::_Exit(0);
  if (fault == "throw") throw std::runtime_error("it is out of tea");
  if (fault == "throw a number") throw 7;
  if (fault == "wild pointer") multiply(call, x, nullptr, count, 2);
  if (fault == "underrun") multiply(call, x, y - 1, 1, 2);
  if (fault == "input") multiply(call, x, const_cast<float*>(x), count, 2);
  if (fault == "workspace") multiply(call, x, static_cast<float*>(call.workspace()), 3, 2);
  multiply(call, x, y, fault == "overrun" ? count + 1 : count, 2);
}

Types Pick::outputs(const Types& inputs) {
  const ingot::plugin::Size length = inputs.at(0).shape.at(0);
  require_equal(length % 2, 0, "the length must be even");
  return {{inputs[0].type, {length / 2}}, {inputs[0].type, inputs.at(1).shape}};
}

void Pick::cpu(const Call& call) {
  const float* x = call.input(0).data<float>();
  std::copy_n(x, call.output(0).size(0), call.output(0).data<float>());
  // Only the model's own values of `order` pass this.
  const int64_t* order = call.input(1).data<int64_t>();
  if (order[0] < 2) std::abort();
  for (int64_t at = 0; at < call.input(1).size(-1); ++at) call.output(1).data<float>()[at] = x[order[at]];
}

}  // namespace probes
