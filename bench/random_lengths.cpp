// Latency under shapes that change on every run, as a server meets them, new shapes included.
//
//   random_lengths bert.ingot 2000 batch=1:32 sequence=8:512
//
// Each time is the host's, from binding inputs in host memory to the end of the run. Inputs are all ones.

#include <ingot/ingot.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <set>

namespace {

using Sizes = std::map<std::string, int64_t>;
using Ranges = std::map<std::string, std::uniform_int_distribution<int64_t>>;

Ranges parse_ranges(const std::vector<std::string>& words) {
  Ranges ranges;
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    long long least = 0;
    long long most = 0;
    if (equals == std::string::npos || std::sscanf(&word[equals], "=%lld:%lld", &least, &most) != 2 || least > most) {
      throw std::invalid_argument(word + " is not of the form NAME=MIN:MAX");
    }
    ranges.try_emplace(word.substr(0, equals), least, most);
  }
  return ranges;
}

ingot::Tensor ones(const ingot::TensorInfo& input, const Sizes& sizes) {
  ingot::Shape shape;
  for (const ingot::Dimension& dimension : input.shape) {
    if (dimension.size < 0 && !sizes.contains(dimension.name)) {
      throw std::invalid_argument("add a range for the size " + dimension.name);
    }
    shape.push_back(dimension.size < 0 ? sizes.at(dimension.name) : dimension.size);
  }
  ingot::Tensor tensor(input.type, shape);
  const int64_t count = tensor.element_count();
  switch (input.type) {
    case ingot::DataType::int64: std::fill_n(tensor.data<int64_t>(), count, 1); break;
    case ingot::DataType::int32: std::fill_n(tensor.data<int32_t>(), count, 1); break;
    case ingot::DataType::boolean: std::fill_n(tensor.data<bool>(), count, true); break;
    case ingot::DataType::float32: std::fill_n(tensor.data<float>(), count, 1.0F); break;
    default: throw std::invalid_argument("cannot fill " + input.name + ", which is " + to_string(input.type));
  }
  return tensor;
}

double time_run_ms(ingot::Context& context, std::map<std::string, ingot::Tensor>& inputs) {
  const auto start = std::chrono::steady_clock::now();
  for (auto& [name, tensor] : inputs) context.bind(name, ingot::TensorView::of(tensor));
  context.enqueue();
  context.wait();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::string summary(std::vector<double> times) {
  if (times.empty()) return "null";
  std::ranges::sort(times);
  const auto at = [&](double fraction) {
    return std::to_string(times[static_cast<size_t>(std::ceil(fraction * static_cast<double>(times.size()))) - 1]);
  };
  return "{\"runs\": " + std::to_string(times.size()) + ", \"p50_ms\": " + at(0.5) + ", \"p99_ms\": " + at(0.99) +
         ", \"max_ms\": " + at(1) + "}";
}

void measure(const std::string& path, int runs, Ranges ranges) {
  const ingot::Engine engine = ingot::Engine::load(path);
  ingot::Context context = engine.create_context();
  std::mt19937_64 random(1);
  std::set<Sizes> seen;
  std::vector<double> all;
  std::vector<double> new_shapes;
  std::vector<double> repeats;
  for (int run = 0; run < runs; ++run) {
    Sizes sizes;
    for (auto& [name, range] : ranges) sizes[name] = range(random);
    std::map<std::string, ingot::Tensor> inputs;
    for (const ingot::TensorInfo& input : engine.inputs()) inputs[input.name] = ones(input, sizes);
    all.push_back(time_run_ms(context, inputs));
    (seen.insert(sizes).second ? new_shapes : repeats).push_back(all.back());
  }
  std::printf("{\"device\": \"%s\", \"all\": %s, \"new_shapes\": %s, \"repeats\": %s}\n",
              to_string(engine.device()).c_str(), summary(all).c_str(), summary(new_shapes).c_str(),
              summary(repeats).c_str());
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::fputs("usage: random_lengths ENGINE RUNS [NAME=MIN:MAX]...\n", stderr);
    return 2;
  }
  try {
    measure(words[1], std::stoi(words[2]), parse_ranges({words + 3, words + count}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
