#include <ingot/ingot.h>

#include <cstdio>

// Tunes a product, which takes the worker and a back end, and prints the version and the result.
int main() {
  ingot::Network network;
  network.add_input("x", ingot::DataType::float32, {1, 2});
  network.add_constant("w", ingot::Tensor::from<float>({2, 2}, {3, 0, 4, 0}));
  network.add_node("MatMul", {"x", "w"}, {"y"});
  network.mark_output("y");
  ingot::BuildOptions options;
  options.timing_cache = "";
  options.logger = [](ingot::Severity severity, const std::string& line) {
    if (severity == ingot::Severity::warning) std::puts(line.c_str());
  };
  auto outputs = ingot::build(network, options).run({{"x", ingot::Tensor::from<float>({1, 2}, {1, 2})}});
  std::printf("%s %g\n", ingot::version(), *outputs["y"].data<float>());
}
