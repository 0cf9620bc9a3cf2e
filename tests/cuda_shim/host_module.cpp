#include "cuda_shim/host_module.h"

#include <dlfcn.h>

#include <cstdlib>

#include "backends/cuda/generate/embedded.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cuda_shim/grid.h"

namespace ingot::test {
namespace {

// Each source gets a namespace. Its kernels become inline, so that those which are not wanted cost little.
std::string translation_unit(const std::vector<HostSource>& sources) {
  constexpr std::string_view linkage = "extern \"C\"";
  std::string includes;
  std::string code;
  std::string table;
  for (size_t number = 0; number < sources.size(); ++number) {
    code += fmt::format("namespace source{} {{\n", number);
    for (std::string line : split(sources[number].text, '\n')) {
      if (line.starts_with(linkage)) line.replace(0, linkage.size(), "inline");
      (line.starts_with("#include") ? includes : code) += line + "\n";
    }
    code += "}\n";
    for (const std::string& entry : sources[number].entries) {
      table += fmt::format("    shim::Caller<source{}::{}>::entry,\n", number, entry);
    }
  }
  return includes + code + R"(
extern "C" __attribute__((visibility("default"))) const shim::Entry* connect_kernels(const shim::Runtime* runtime) {
  shim::runtime = runtime;
  static constexpr shim::Entry entries[] = {
)" + table +
         "    {}};\n  return entries;\n}\n";
}

// Compiling takes longer than running, unless the kernels run thousands of times.
std::string_view optimization_flag() {
  return environment("INGOT_STRESS").empty() ? "-O0" : "-O2";
}

std::string sanitizer_flags() {
  if (dlsym(RTLD_DEFAULT, "__asan_init") == nullptr) return "";
  // Checks that are calls compile much faster. Fibres have no shadow for their stacks.
  return "-fsanitize=address,alignment,bounds -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope "
         "--param asan-stack=0 --param asan-instrumentation-with-call-threshold=0";
}

}  // namespace

HostModule::HostModule(const std::vector<HostSource>& sources) {
  const std::string temporary = environment("TMPDIR");
  std::string folder = (temporary.empty() ? "/tmp" : temporary) + "/ingot-shim-XXXXXX";
  ensure(mkdtemp(folder.data()) != nullptr, "a temporary folder can be made");
  for (const cuda::EmbeddedHeader& header : cuda::embedded_headers())
    write_file(folder + "/" + header.name, header.text);
  write_file(folder + "/kernels.cpp", translation_unit(sources));

  const std::string command = fmt::format(
      "cd '{0}' && {1} -std=c++17 {4} -w -fPIC -fvisibility=hidden -fwrapv -fno-strict-aliasing -fno-exceptions {2} "
      "-DINGOT_HOST -I '{3}' -include '{3}/device.h' -c kernels.cpp -o kernels.o 2>log && "
      "{1} -shared {2} kernels.o -o kernels.so 2>log",
      folder, fmt::format("{} {}", INGOT_SHIM_LAUNCHER, INGOT_SHIM_COMPILER), sanitizer_flags(), INGOT_SHIM_FOLDER,
      optimization_flag());
  if (std::system(command.c_str()) != 0) {
    fail(Code::internal, "the kernels in {} do not compile for the host:\n{}", folder,
         read_file(folder + "/log").text().substr(0, 4000));
  }
  void* library = dlopen((folder + "/kernels.so").c_str(), RTLD_NOW);
  if (library == nullptr) fail(Code::internal, "cannot load the kernels: {}", dlerror());
  if (environment("INGOT_KEEP_KERNELS").empty()) {
    ensure(std::system(fmt::format("rm -r '{}'", folder).c_str()) == 0, "a temporary folder can be removed");
  }

  using Connect = const shim::Entry* (*)(const shim::Runtime*);
  entries_ = reinterpret_cast<Connect>(dlsym(library, "connect_kernels"))(&kernel_runtime());
  size_t count = 0;
  for (const HostSource& source : sources) {
    first_entries_.push_back(count);
    count += source.entries.size();
  }
}

}  // namespace ingot::test
