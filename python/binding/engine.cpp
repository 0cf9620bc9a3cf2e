#include "api/private_exports.h"
#include "values.h"

namespace ingot::python {
namespace {

using Bindings = std::vector<std::pair<std::string, Memory>>;

/// All in one call, so that a run gives up the GIL once.
void enqueue(Context& context, Bindings bindings, std::optional<uintptr_t> stream, bool waits) {
  const GilRelease scope;
  for (auto& [name, memory] : bindings) context.bind(name, view_of(std::move(memory)));
  if (stream) {
    void* const handle = reinterpret_cast<void*>(*stream);
    waits ? context.run(handle) : context.enqueue(handle);
  } else {
    waits ? context.run() : context.enqueue();
  }
}

nb::dict shape_ranges(const Engine& engine) {
  nb::dict ranges;
  for (const auto& [name, range] : engine.shape_ranges()) {
    ranges[readable(name)] = nb::make_tuple(tuple_of(range.min), tuple_of(range.opt), tuple_of(range.max));
  }
  return ranges;
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def("bind", [](Context& context, std::string_view name,
                      Memory memory) { without_gil([&] { context.bind(name, view_of(std::move(memory))); }); })
      .def("enqueue", enqueue, nb::arg("bindings"), nb::arg("stream").none(), nb::arg("waits"))
      .def("wait", [](Context& context) { without_gil([&] { context.wait(); }); })
      .def("output", [](const Context& context, std::string_view name) { return memory_of(context.output(name)); })
      .def("has_deferred_error", internal::has_deferred_error)
      .def("memory_bytes", &Context::memory_bytes);

  nb::class_<Engine>(module, "Engine")
      .def_static("build",
                  [](const Network& network, const nb::dict& given) {
                    return without_gil([&, options = build_options(given)] { return build(network, options); });
                  })
      .def_static("load",
                  [](const nb::bytes& path, const nb::dict& given) {
                    return without_gil(
                        [text = path_of(path), options = load_options(given)] { return Engine::load(text, options); });
                  })
      .def_static("from_bytes",
                  [](uintptr_t address, size_t size, const nb::dict& given) {
                    return without_gil([&, options = load_options(given)] {
                      return Engine::from_bytes(reinterpret_cast<void*>(address), size, options);
                    });
                  })
      .def("save", [](const Engine& engine,
                      const nb::bytes& path) { without_gil([&, text = path_of(path)] { engine.save(text); }); })
      .def("to_bytes", [](const Engine& engine) { return bytes_of(without_gil([&] { return engine.to_bytes(); })); })
      .def("refit", [](const Engine& engine,
                       const Network& network) { return without_gil([&] { return engine.refit(network); }); })
      .def("device", [](const Engine& engine) { return to_string(engine.device()); })
      .def("rebuild_reason", [](const Engine& engine) { return readable(engine.rebuild_reason()); })
      .def("inputs", [](const Engine& engine) { return list_of(engine.inputs()); })
      .def("is_optional_input",
           [](const Engine& engine, const std::string& name) { return internal::is_optional_input(engine, name); })
      .def("outputs", [](const Engine& engine) { return list_of(engine.outputs()); })
      .def("shape_ranges", shape_ranges)
      .def("output_shapes",
           [](const Engine& engine, const std::map<std::string, Shape>& inputs) {
             return without_gil([&] { return engine.output_shapes(inputs); });
           })
      .def(
          "why_unbatchable",
          [](const Engine& engine) { return readable(without_gil([&] { return internal::why_unbatchable(engine); })); })
      .def("model_metadata",
           [](const Engine& engine) {
             nb::dict metadata;
             for (const auto& [key, text] : without_gil([&] { return internal::model_metadata(engine); })) {
               metadata[readable(key)] = readable(text);
             }
             return metadata;
           })
      .def("built_plan_takes", internal::built_plan_takes)
      .def("create_context", [](const Engine& engine, int threads) {
        return without_gil([&] { return engine.create_context({.threads = threads}); });
      });
}

}  // namespace ingot::python
