// YOLOv3, built layer by layer with two plugins. It runs many times, and checks every result.

#include <ingot/ingot.h>

#include <chrono>
#include <cmath>
#include <cstring>
#include <iostream>

#include "network.h"
#include "plugins.h"
#include "weights.h"

namespace {

using Tensors = std::map<std::string, ingot::Tensor>;

constexpr const char* usage = R"(usage: yolov3 [OPTION]...
  --weights FILE   Darknet weights (default: made-up ones)
  --input FILE     one image as raw float32 [3, 416, 416] (default: noise)
  --output DIR     where to write coarse.bin, middle.bin and fine.bin, as raw float32
  --save FILE      write the network as ONNX, for `ingot --plugin libyolov3_plugins.so`
  --runs N         default: 1000
  --time-limit S   seconds of tuning (default: 0)
  --fp16           compute in half precision
  --function       make the activation an ONNX function
  --small          a narrow, shallow version at 64x64, which is compared with Ingot's own operators
INGOT_DEVICE chooses the device.
)";

struct Settings {
  yolo::Design design;
  ingot::BuildOptions build;
  std::string input;
  std::string output;
  std::string onnx;
  int runs = 1000;
};

Settings parse_settings(const std::vector<std::string>& words) {
  Settings settings;
  settings.build.time_limit = 0;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& flag = words[at];
    const auto value = [&] { return words.at(++at); };
    if (flag == "--weights") {
      settings.design.weights = value();
    } else if (flag == "--input") {
      settings.input = value();
    } else if (flag == "--output") {
      settings.output = value();
    } else if (flag == "--save") {
      settings.onnx = value();
    } else if (flag == "--runs") {
      settings.runs = std::max(std::stoi(value()), 1);
    } else if (flag == "--time-limit") {
      settings.build.time_limit = std::stod(value());
    } else if (flag == "--fp16") {
      settings.build.precision = ingot::Precision::fp16;
    } else if (flag == "--function") {
      settings.design.operators = yolo::Operators::function;
    } else if (flag == "--small") {
      settings.design.is_small = true;
    } else {
      throw std::invalid_argument(flag);
    }
  }
  return settings;
}

ingot::Tensor read_image(const Settings& settings) {
  const int64_t side = settings.design.image_side();
  ingot::Tensor image = yolo::Weights("").next({1, 3, side, side}, 0, 1);
  const auto bytes = static_cast<std::streamsize>(image.byte_count());
  if (!settings.input.empty() &&
      !std::ifstream(settings.input, std::ios::binary).read(static_cast<char*>(image.raw_data()), bytes)) {
    throw std::runtime_error("cannot read an image from " + settings.input);
  }
  return image;
}

void write_outputs(const Tensors& outputs, const std::string& folder) {
  for (const auto& [name, tensor] : outputs) {
    std::ofstream file(std::string(folder).append("/").append(name).append(".bin"), std::ios::binary);
    file.write(static_cast<const char*>(tensor.raw_data()), static_cast<std::streamsize>(tensor.byte_count()));
    if (!file.flush()) throw std::runtime_error("cannot write into " + folder);
  }
}

void expect_identical(const Tensors& got, const Tensors& want, const std::string& what) {
  for (const auto& [name, tensor] : want) {
    if (std::memcmp(got.at(name).raw_data(), tensor.raw_data(), tensor.byte_count()) == 0) continue;
    throw std::runtime_error(what + " differs from the first run");
  }
}

void compare_with_built_in(Settings settings, const Tensors& inputs, const Tensors& got) {
  const double limit = settings.build.precision == ingot::Precision::fp32 ? 1e-4 : 3e-2;
  settings.design.operators = yolo::Operators::built_in;
  for (const auto& [name, want] : ingot::build(yolo::make_network(settings.design), settings.build).run(inputs)) {
    double difference = 0;
    double size = 0;
    for (int64_t at = 0; at < want.element_count(); ++at) {
      difference += std::pow(got.at(name).data<float>()[at] - want.data<float>()[at], 2);
      size += std::pow(want.data<float>()[at], 2);
    }
    const double error = std::sqrt(difference / size);
    std::cout << name << ": relative error " << error << " against Ingot's own operators\n";
    if (!(error <= limit)) throw std::runtime_error("the plugins are wrong");
  }
}

ingot::Engine make_engine(const Settings& settings) {
  const ingot::Network network = yolo::make_network(settings.design);
  if (!settings.onnx.empty()) network.save(settings.onnx);
  return ingot::build(network, settings.build);
}

void run(const Settings& settings) {
  // By now the plugin objects, the weights and the network are all gone.
  const ingot::Engine engine = make_engine(settings);
  const Tensors inputs = {{"input", read_image(settings)}};
  const Tensors first = engine.run(inputs);

  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < settings.runs; ++run) expect_identical(engine.run(inputs), first, "a later run");
  const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - start;
  std::cout << settings.runs << " identical runs on " << to_string(engine.device()) << ", "
            << spent.count() / settings.runs << " ms each with copying and comparing\n";

  // The slope and the factor come from the engine, not from these objects.
  ingot::LoadOptions load;
  load.plugins = {yolo::LeakyRelu(), yolo::Upsample()};
  const std::vector<std::byte> saved = engine.to_bytes();
  expect_identical(ingot::Engine::from_bytes(saved.data(), saved.size(), load).run(inputs), first, "the saved engine");

  if (settings.design.is_small) compare_with_built_in(settings, inputs, first);
  if (!settings.output.empty()) write_outputs(first, settings.output);
}

}  // namespace

int main(int count, char** words) {
  Settings settings;
  try {
    settings = parse_settings({words + 1, words + count});
  } catch (const std::exception&) {
    std::cerr << usage;
    return 2;
  }
  try {
    run(settings);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
