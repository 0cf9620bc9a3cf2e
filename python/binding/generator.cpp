#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "values.h"

namespace ingot::python {
namespace {

void start_request(Generator& generator, std::vector<Tokens> prompts, int64_t max_tokens, Tokens stop_tokens,
                   float temperature, int64_t top_k, float top_p, uint64_t seed,
                   const std::map<std::string, Memory>& encoder_inputs, uintptr_t stream) {
  GenerationRequest request = {std::move(prompts), max_tokens, std::move(stop_tokens), temperature, top_k, top_p, seed};
  for (const auto& [name, memory] : encoder_inputs) request.encoder_inputs[name] = copy_of(memory, stream);
  without_gil([&] { generator.start(request); });
}

std::optional<std::vector<std::pair<int64_t, int64_t>>> next_tokens(Generator& generator) {
  const GilRelease scope;
  const std::optional<std::vector<GeneratedToken>> tokens = generator.next();
  if (!tokens) return std::nullopt;
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (const GeneratedToken& token : *tokens) pairs.emplace_back(token.prompt, token.id);
  return pairs;
}

}  // namespace

void bind_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def_static(
          "open",
          [](const nb::bytes& path, const nb::dict& build, int64_t max_length, int max_batch, int chunk, int threads) {
            const GeneratorOptions options = {build_options(build), max_length, max_batch, chunk, threads};
            return without_gil([&, text = path_of(path)] { return Generator(text, options); });
          })
      .def("device", [](const Generator& generator) { return to_string(generator.device()); })
      .def("max_length", &Generator::max_length)
      .def("updates_in_place", &Generator::updates_in_place)
      .def("start", start_request)
      .def("next", next_tokens);
}

}  // namespace ingot::python
