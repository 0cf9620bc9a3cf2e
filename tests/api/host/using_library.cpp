#include "networks.h"

namespace {

std::optional<ingot::Engine> library_engine;

}  // namespace

extern "C" INGOT_API void use_ingot() {
  library_engine = ingot::build(example::tiny_transformer(), example::quick_options());
  library_engine->run(example::tiny_image(0));
}
