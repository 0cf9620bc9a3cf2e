#include <ingot/plugin.h>

#include "base/error.h"
#include "base/text.h"
#include "engine/gate.h"
#include "network/serialize.h"
#include "plugin/library.h"
#include "tune/plugin_trials.h"

namespace ingot {
namespace {

std::vector<Plugin> load_function_plugins(const std::string& path) {
  onnx::Model model;
  try {
    model = onnx::read_model_file(path);
  } catch (const Error& error) {
    fail(Code::plugin, Remedy{"see docs/plugins.md"}, "it is neither a shared library nor an ONNX file ({})",
         error.cause());
  }
  std::vector<Plugin> plugins;
  for (onnx::Function& function : model.functions) {
    if (model.opsets.contains("")) function.opsets.emplace("", model.opsets.at(""));
    // The default domain's version is ONNX's opset, which says nothing of a plugin.
    const auto version =
        function.domain.empty() ? 1 : static_cast<int>(model.opsets.emplace(function.domain, 1).first->second);
    plugins.push_back(PluginDefinition::to_handle(define_plugin(std::move(function), version)));
  }
  if (plugins.empty()) fail(Code::plugin, Remedy{"see docs/plugins.md"}, "it is an ONNX file with no functions");
  return plugins;
}

}  // namespace

Plugin::Plugin(const IngotPlugin& description)
    : Plugin(translated([&] { return PluginDefinition::to_handle(define_plugin(description)); })) {}

std::vector<Plugin> Plugin::load(const std::string& path) {
  return gated([&] {
    auto plugins = at_place("file " + quote(path), [&] {
      return is_shared_library(path) ? load_tried_plugins(path) : load_function_plugins(path);
    });
    guard_exit();
    return plugins;
  });
}

const std::string& Plugin::domain() const noexcept {
  return definition_->domain;
}

const std::string& Plugin::name() const noexcept {
  return definition_->name;
}

int Plugin::version() const noexcept {
  return definition_->version;
}

}  // namespace ingot
