// The functions that Triton calls.

#include "integrations/triton/conversions.h"
#include "integrations/triton/instance.h"

namespace ingot::triton {
namespace {

template <typename Work>
Status* reporting(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

Model* state_of(ModelHandle* handle) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(handle, &state));
  return static_cast<Model*>(state);
}

Instance* state_of(InstanceHandle* handle) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(handle, &state));
  return static_cast<Instance*>(state);
}

}  // namespace

extern "C" {

INGOT_API Status* TRITONBACKEND_Initialize(BackendHandle* /*backend*/) {
  return reporting([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    check(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major == api_major_version) return;
    fail(Code::unsupported, "this Triton has version {} of the back-end interface, and Ingot is written for version {}",
         major, api_major_version);
  });
}

INGOT_API Status* TRITONBACKEND_ModelInitialize(ModelHandle* handle) {
  return reporting([&] { check(TRITONBACKEND_ModelSetState(handle, new Model(handle))); });
}

INGOT_API Status* TRITONBACKEND_ModelFinalize(ModelHandle* handle) {
  return reporting([&] { delete state_of(handle); });
}

INGOT_API Status* TRITONBACKEND_ModelInstanceInitialize(InstanceHandle* handle) {
  return reporting([&] {
    ModelHandle* model = nullptr;
    check(TRITONBACKEND_ModelInstanceModel(handle, &model));
    check(TRITONBACKEND_ModelInstanceSetState(handle, new Instance(handle, *state_of(model))));
  });
}

INGOT_API Status* TRITONBACKEND_ModelInstanceFinalize(InstanceHandle* handle) {
  return reporting([&] { delete state_of(handle); });
}

INGOT_API Status* TRITONBACKEND_ModelInstanceExecute(InstanceHandle* handle, RequestHandle** requests, uint32_t count) {
  return reporting([&] { state_of(handle)->execute({requests, count}); });
}

}  // extern "C"
}  // namespace ingot::triton
