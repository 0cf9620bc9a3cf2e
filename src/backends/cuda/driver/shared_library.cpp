#include "backends/cuda/driver/shared_library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot::cuda {
namespace {

/// An empty folder stands for the dynamic loader's own search.
std::vector<std::string> search_folders() {
  std::vector<std::string> folders = split(environment("INGOT_CUDA_LIBRARY_PATH"), ':');
  std::erase(folders, "");
  for (const char* wheel : {"cu13", "cuda_nvrtc", "cublas", "cudnn"}) {
    // The build folder, from the module's folder and from a program's.
    for (const char* up : {"../..", ".."})
      folders.push_back(fmt::format("{}/{}/wheels/nvidia/{}/lib", own_folder(), up, wheel));
  }
  folders.emplace_back();
  const std::string toolkit = environment("CUDA_HOME");
  folders.push_back((toolkit.empty() ? "/usr/local/cuda" : toolkit) + "/lib64");
  return folders;
}

std::string path_of(void* handle) {
  link_map* object = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object)) != 0) return {};
  char resolved[PATH_MAX];
  return realpath(object->l_name, resolved) != nullptr ? resolved : object->l_name;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& file_name, std::string remedy) : remedy_(std::move(remedy)) {
  constexpr int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  // The host's copy comes first: two copies of one of these libraries would mix their parts.
  handle_ = dlopen(file_name.c_str(), flags | RTLD_NOLOAD);
  std::string cause = file_name + " was not found";
  for (const std::string& folder : search_folders()) {
    if (handle_ != nullptr) break;
    const std::string path = folder.empty() ? file_name : folder + "/" + file_name;
    if (!folder.empty() && access(path.c_str(), F_OK) != 0) continue;
    handle_ = dlopen(path.c_str(), flags);
    if (handle_ == nullptr && !folder.empty()) cause = dlerror();
  }
  if (handle_ == nullptr) fail(Code::device_unavailable, Remedy{remedy_}, "{}", cause);
  path_ = path_of(handle_);
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail(Code::device_unavailable, Remedy{remedy_}, "{} is too old: it lacks {}", path_, symbol);
  return address;
}

void refuse_if_disabled(const std::string& name) {
  if (std::ranges::count(split(to_lower(environment("INGOT_CUDA_DISABLE")), ','), name) > 0) {
    fail(Code::device_unavailable, Remedy{"unset that variable"}, "INGOT_CUDA_DISABLE turns {} off", name);
  }
}

}  // namespace ingot::cuda
