#include "base/io/json.h"
#include "cli/inspect/report.h"

namespace ingot::cli {

std::string page_of(const EngineDescription& engine, std::string_view title) {
  constexpr std::string_view slot = "{{data}}";
  std::string page =
#include "page.inc"
      ;
  // All that comes from the model is in this one place, as JSON with no '<'. The script shows it as text nodes.
  return page.replace(page.find(slot), slot.size(),
                      json::object({{"title", json::string(title)}, {"engine", json_of(engine)}}));
}

}  // namespace ingot::cli
