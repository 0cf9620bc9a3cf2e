#include "compile/worker_process.h"

#include <unistd.h>

#include "base/file.h"

namespace ingot {

std::string worker_path() {
  // This code runs in lib, or in a program in bin.
  const std::string here = own_folder();
  for (const char* folder : {"/", "/../bin/"}) {
    std::string path = here + folder + "ingot-worker";
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

}  // namespace ingot
