#include "plugin/library.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "base/characters.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot {
namespace {

constexpr const char* entry_point = "ingot_plugin";
constexpr const char* how_to_export = "export its plugins with INGOT_EXPORT_PLUGINS, as in docs/plugins.md";

template <typename Record>
Record read_record(const std::string& path, size_t offset) {
  Record record;
  std::memcpy(&record, read_file(path, offset, sizeof(record)).data(), sizeof(record));
  return record;
}

/// The names of the symbols and libraries that the file defines or needs; nothing if it does not say.
std::optional<Bytes> dynamic_names(const std::string& path) {
  try {
    const auto header = read_record<Elf64_Ehdr>(path, 0);
    const auto section = [&](size_t index) {
      return read_record<Elf64_Shdr>(path, header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    for (size_t index = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && index < header.e_shnum; ++index) {
      if (section(index).sh_type != SHT_DYNSYM) continue;
      const Elf64_Shdr names = section(section(index).sh_link);
      return read_file(path, names.sh_offset, names.sh_size);
    }
  } catch (const Error&) {
    return std::nullopt;  // The loader will say what is wrong with it.
  }
  return std::nullopt;
}

}  // namespace

bool is_shared_library(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) && std::filesystem::file_size(path, ignored) < SELFMAG) {
    return false;
  }
  return read_file(path, 0, SELFMAG).text() == ELFMAG;
}

bool has_symbol(const std::string& path, const std::string& name) {
  const std::optional<Bytes> names = dynamic_names(path);
  return names && names->text().find(name + '\0') != std::string_view::npos;
}

void refuse_foreign_library(const std::string& path) {
  const std::optional<Bytes> names = dynamic_names(path);
  const auto mentions = [&](std::string_view name) { return names->text().find(name) != std::string_view::npos; };
  if (!names || mentions({entry_point, std::strlen(entry_point) + 1})) return;
  constexpr std::array signs_of_tensorrt = {"nvinfer",     "getPluginRegistry", "getPluginCreators",
                                            "getCreators", "setLoggerFinder",   "initLibNvInferPlugins"};
  if (std::ranges::any_of(signs_of_tensorrt, mentions)) {
    fail(Code::plugin, Remedy{"see \"Porting a TensorRT plugin\" in docs/plugins.md"},
         "it is a library of TensorRT plugins, which Ingot cannot load");
  }
  fail(Code::plugin, Remedy{how_to_export}, "it does not define {}", entry_point);
}

std::vector<PluginDefinition> load_plugin_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    fail(Code::plugin, Remedy{"build it for this machine, and install what it needs"}, "it does not load: {}",
         printable(dlerror()));
  }
  auto* entry = reinterpret_cast<decltype(ingot_plugin)*>(dlsym(library, entry_point));
  if (entry == nullptr) fail(Code::plugin, Remedy{how_to_export}, "it does not define {}", entry_point);

  constexpr int32_t most_plugins = 10'000;
  std::vector<PluginDefinition> definitions;
  IngotMessage message = {};
  for (int32_t index = 0; const IngotPlugin* offered = entry(index, &message); ++index) {
    if (index == most_plugins) fail(Code::plugin, Remedy{"return null after the last"}, "its plugins do not end");
    IngotPlugin description = {.abi_version = offered->abi_version};
    if (description.abi_version == INGOT_PLUGIN_ABI_VERSION) description = *offered;
    description.release = nullptr;
    definitions.push_back(define_plugin(description));
  }
  const std::string why(message.text, strnlen(message.text, sizeof(message.text)));
  if (!why.empty()) fail(Code::plugin, "it failed to make its plugins: {}", printable(why));
  if (definitions.empty()) fail(Code::plugin, Remedy{how_to_export}, "it offers no plugin");
  return definitions;
}

}  // namespace ingot
