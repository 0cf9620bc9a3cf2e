#pragma once

#include <string>

namespace ingot::cuda {

struct LibraryInfo {
  std::string version;
  std::string path;
};

/// One of NVIDIA's libraries, opened for the life of the process.
class SharedLibrary {
 public:
  /// Looks in the folders of INGOT_CUDA_LIBRARY_PATH, in wheels that the build fetched, wherever the dynamic loader
  /// looks, and in the CUDA toolkit. Throws `device_unavailable` with `remedy`.
  SharedLibrary(const std::string& file_name, std::string remedy);

  const std::string& path() const { return path_; }

  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

 private:
  void* find(const char* symbol) const;

  void* handle_ = nullptr;
  std::string path_;
  std::string remedy_;
};

/// Throws `device_unavailable` if INGOT_CUDA_DISABLE lists `name`.
void refuse_if_disabled(const std::string& name);

// For function tables. The extra level lets NVIDIA's headers rename a function to its current version first.
#define INGOT_SYMBOL_TEXT(name) #name
#define INGOT_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
#define INGOT_BIND_FUNCTION(name) library.bind(table.name, INGOT_SYMBOL_TEXT(name));

}  // namespace ingot::cuda
