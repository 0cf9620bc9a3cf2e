#include "cli/python_command.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot::cli {
namespace {

constexpr const char* command_in_python = R"(
import importlib.util, sys
sys.path = [folder for folder in sys.path if folder]  # Not the current one.
if not importlib.util.find_spec("ingot"):
    sys.exit(f"error: `ingot {sys.argv[1]}` needs Ingot's Python package, which {sys.executable} lacks; run "
             f"pip install '.[{sys.argv[1]}]' in Ingot's source folder, or name another Python in INGOT_PYTHON")
from ingot.__main__ import main
sys.exit(main())
)";

/// In a build folder, also puts the package that was built there on Python's path.
std::string prepare_python() {
  const std::string build = own_folder() + "/..";
  std::string python = "python3";
  if (access((build + "/python/ingot").c_str(), F_OK) == 0) {
    const char* others = std::getenv("PYTHONPATH");
    setenv("PYTHONPATH", (build + "/python" + (others && *others ? std::string(":") + others : "")).c_str(), 1);
    if (access((build + "/venv/bin/python").c_str(), X_OK) == 0) python = build + "/venv/bin/python";
  }
  const char* named = std::getenv("INGOT_PYTHON");
  return named && *named ? named : python;
}

}  // namespace

void python_command(const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {prepare_python(), "-c", command_in_python};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execvp(pointers[0], pointers.data());
  const std::string reason = std::generic_category().message(errno);
  fail(Code::io,
       Remedy{fmt::format("install Python and run pip install '.[{}]' in Ingot's source folder, or name a Python that "
                          "has Ingot in INGOT_PYTHON",
                          arguments[0])},
       "`ingot {}` needs Python, and {} does not start: {}", arguments[0], quote(words[0]), reason);
}

}  // namespace ingot::cli
