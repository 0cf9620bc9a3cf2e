// Knows nothing of Ingot. Opens, uses and closes a library that does, the last time at exit, and ends with status 42.

#include <dlfcn.h>

#include <cstdlib>
#include <thread>

namespace {

void* library = nullptr;

void use(const char* path, bool is_closed_at_exit) {
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::_Exit(2);
  reinterpret_cast<float (*)(bool)>(dlsym(library, "use_ingot"))(is_closed_at_exit);
}

}  // namespace

int main(int count, char** words) {
  if (count < 2) return 1;
  std::atexit([] { dlclose(library); });
  for (int round = 0; round < 2; ++round) {
    std::thread(use, words[1], false).join();
    dlclose(library);
    const bool is_gone = dlopen(words[1], RTLD_NOW | RTLD_NOLOAD) == nullptr;
    // Ingot's exit handlers, and the code of errors that its back ends throw, must outlast the library.
    const bool ingot_stays = dlopen(INGOT_SONAME, RTLD_NOW | RTLD_NOLOAD) != nullptr;
    if (!is_gone || !ingot_stays) std::_Exit(3);
  }
  use(words[1], true);
  return 42;
}
