// Knows nothing of Ingot. Opens, uses and closes a library that does, either "twice" or "at_exit", and ends with
// status 42.

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <thread>

namespace {

void* library = nullptr;

void use(const std::string& path, bool is_closed_at_exit) {
  library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::_Exit(2);
  reinterpret_cast<float (*)(bool)>(dlsym(library, "use_ingot"))(is_closed_at_exit);
}

}  // namespace

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  if (count < 2) return 1;
  const std::string program = words[0];
  const std::string path = program.substr(0, program.rfind('/')) + "/libusing_library.so";
  if (std::string(words[1]) == "at_exit") {
    std::atexit([] { dlclose(library); });
    use(path, true);
    return 42;
  }
  for (int round = 0; round < 2; ++round) {
    std::thread(use, path, false).join();
    dlclose(library);
    const bool is_gone = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr;
    // Ingot's exit handlers, and the code of the errors that its back ends throw, must outlast the library.
    const bool ingot_stays = dlopen(INGOT_SONAME, RTLD_NOW | RTLD_NOLOAD) != nullptr;
    if (!is_gone || !ingot_stays) return 3;
  }
  return 42;
}
