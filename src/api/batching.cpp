#include "api/private_exports.h"

#include "api/internals.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/gate.h"
#include "import/import.h"
#include "inspect/row_independence.h"

namespace ingot {

std::string internal::why_unbatchable(const Engine& engine) {
  return translated([&]() -> std::string {
    const EngineImage& image = Internals::compiled(engine).image();
    if (!image.plugins.empty()) {
      return fmt::format("the plugin {} may mix the rows of a batch", quote(image.plugins.front().name));
    }
    const auto result = import_model(unpack_source(image), import_options_of(image.options));
    if (const auto* needs = std::get_if<NeedsInputValues>(&result)) {
      return "its graph depends on the values of " + join(needs->names, ", ", quote);
    }
    return ingot::why_unbatchable(std::get<Imported>(result).graph);
  });
}

}  // namespace ingot
