#include "plan/backend.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io/file.h"

namespace ingot {
namespace {

Backend* load_module(std::string_view name, const Remedy& remedy) {
  // Modules lie in lib/ingot; this code runs in lib, in lib/ingot, or in a program in bin.
  const std::string here = own_folder();
  for (const char* folder : {"/ingot", "", "/../lib/ingot"}) {
    const std::string path = fmt::format("{}{}/libingot_{}.so", here, folder, name);
    if (access(path.c_str(), F_OK) != 0) continue;
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* entry = module == nullptr ? nullptr : dlsym(module, "ingot_backend");
    if (entry == nullptr) fail(Code::device_unavailable, remedy, "cannot load the {} back end: {}", name, dlerror());
    return reinterpret_cast<decltype(&ingot_backend)>(entry)();
  }
  fail(Code::device_unavailable, remedy, "this installation has no {} back end (libingot_{}.so)", name, name);
}

}  // namespace

Backend& backend_for(Device::Kind kind) {
  if (kind == Device::Kind::cuda) {
    static Backend* const cuda = load_module("cuda", {"build Ingot with `make CUDA=wheels`, or with a CUDA toolkit"});
    return *cuda;
  }
  static Backend* const cpu = load_module("cpu", {"install Highway (libhwy-dev) and rebuild"});
  return *cpu;
}

}  // namespace ingot
