// Knows nothing of Ingot. Twice opens, uses and closes a library that does, and ends with status 42.

#include <dlfcn.h>

int main(int count, char** words) {
  for (int round = 0; round < 2; ++round) {
    void* library = count > 1 ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (library == nullptr) return 1;
    reinterpret_cast<void (*)()>(dlsym(library, "use_ingot"))();
    dlclose(library);
  }
  return 42;
}
