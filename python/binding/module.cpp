// ingot._core: the public C++ API in plain values. The classes that users see are written in Python.

#include "values.h"

NB_MODULE(_core, module) {
  using namespace ingot::python;
  install_interpreter_hooks();
  module.def("version", [] { return std::string(ingot::version()); });
  bind_options(module);
  bind_memory(module);
  bind_plugin(module);
  bind_network(module);
  bind_engine(module);
  bind_tensorrt(module);
  bind_generator(module);
}
