#include "integrations/common/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "options/named.h"
#include "options/values.h"

namespace ingot::integration {

Settings::Settings(const std::map<std::string, std::string>& texts, Logger logger) {
  build.logger = std::move(logger);
  for (const auto& [name, text] : texts) {
    const std::string option = canonical_option_name(name);
    const std::vector<std::string> items = text.empty() ? std::vector{text} : split(text, ';');
    if (option == "threads") {
      context.threads = text == "0" ? 0 : at_place("option " + quote(name), [&] { return flags::parse_count(text); });
    } else if (option == "engine_cache") {
      engine_cache = text;
    } else if (option == "plugin") {
      plugin_files = items;
      for (const std::string& file : items) std::ranges::copy(Plugin::load(file), std::back_inserter(build.plugins));
    } else {
      for (const std::string& item : items) set_option(build, name, item, "plugin, threads, engine_cache");
      if (option != "device") build_only[option] = text;
    }
  }
}

LoadOptions Settings::for_load(std::optional<Device> device) const {
  return {.device = device, .logger = build.logger, .plugins = build.plugins};
}

}  // namespace ingot::integration
