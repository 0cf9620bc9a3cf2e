#include <algorithm>

#include "c_api/handles.h"
#include "options/named.h"

using namespace ingot;
using namespace ingot::c;

IngotError* ingot_options_create(IngotOptions** options) {
  return creating(options, "options", [] { return IngotOptions(); });
}

IngotError* ingot_options_set(IngotOptions* options, const char* name, const char* value) {
  return reporting([&] {
    BuildOptions& build = required(options, "options")->build;
    const std::string option = canonical_option_name(required(name, "name"));
    const std::string text = required(value, "value");
    if (option == "plugin") {
      std::ranges::copy(Plugin::load(text), std::back_inserter(build.plugins));
    } else if (option == "allow_rebuild") {
      options->allow_rebuild = parse_switch(text);
    } else {
      set_option(build, name, text, "plugin, allow_rebuild");
      if (option != "device" && options->build_only.empty()) options->build_only = name;
    }
  });
}

IngotError* ingot_options_set_logger(IngotOptions* options, IngotLogger logger, void* user) {
  return reporting([&] {
    const Logger forward = [=](Severity severity, const std::string& message) {
      logger(user, static_cast<int32_t>(severity), message.c_str());
    };
    required(options, "options")->build.logger = logger != nullptr ? forward : nullptr;
  });
}

IngotError* ingot_options_set_progress(IngotOptions* options, IngotProgress progress, void* user) {
  return reporting([&] {
    required(options, "options")->build.progress = [=](const Progress& now) {
      return progress == nullptr || progress(user, now.phase.c_str(), now.done, now.total) != 0;
    };
  });
}

void ingot_options_free(IngotOptions* options) {
  delete options;
}
