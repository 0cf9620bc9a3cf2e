#include "onnx_cases/case.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/data_type.h"
#include "base/io/file.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "base/text.h"
#include "network/serialize.h"

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Json read_limits(const fs::path& folder) {
  for (const char* name : {"case.json", "data.json"}) {
    if (fs::exists(folder / name)) return Json::parse(read_file(folder / name).text());
  }
  return Json::object();
}

Tensors read_numbered(const fs::path& folder, std::string_view kind) {
  Tensors tensors;
  for (;;) {
    const fs::path file = folder / fmt::format("{}_{}.pb", kind, tensors.size());
    if (!fs::exists(file)) return tensors;
    tensors.push_back(onnx::read_tensor(read_file(file).text()).value);
  }
}

/// These expect the very numbers that NumPy's generator draws.
bool is_drawn_by_numpy(const std::string& name) {
  return name.starts_with("test_bernoulli") ||
         (name.starts_with("test_training_dropout") && name.find("zero_ratio") == std::string::npos);
}

/// PyTorch and ONNX Runtime read these operators otherwise, and models follow them.
bool is_disputed(const std::string& name) {
  return name == "test_resize_downsample_scales_linear_align_corners" ||
         name == "test_resize_downsample_scales_cubic_align_corners" ||
         name == "test_maxunpool_export_with_output_shape";
}

std::string difference_in_norm(const Tensor& got, const Tensor& want, double bound) {
  double error = 0, norm = 0;
  for (int64_t i = 0, count = want.element_count(); i < count; ++i) {
    error += std::pow(element_at(got, i).real() - element_at(want, i).real(), 2);
    norm += std::pow(element_at(want, i).real(), 2);
  }
  if (std::sqrt(error) <= bound * std::sqrt(norm)) return {};
  return fmt::format("the relative error is {:.2g}, above {}", std::sqrt(error / norm), bound);
}

std::string difference_in_elements(const Tensor& got, const Tensor& want, const Json& limits) {
  const int64_t count = want.element_count();
  double largest = 0.1;
  for (int64_t i = 0; i < count; ++i) {
    const double magnitude = std::abs(element_at(want, i).real());
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  const DataType type = want.type();
  const double relative = limits.value("rtol", type == DataType::bfloat16 ? 0x1p-6 : is_half(type) ? 0x1p-8 : 1e-3);
  const double absolute = limits.value("atol", 1e-6 * largest);
  for (int64_t i = 0; i < count; ++i) {
    const Scalar a = element_at(got, i), b = element_at(want, i);
    if (a == b || (std::isnan(a.real()) && std::isnan(b.real()))) continue;
    const double allowed = relative * std::abs(b.real()) + absolute;
    if (is_float(type) && std::isfinite(allowed) && std::abs(a.real() - b.real()) <= allowed) continue;
    return fmt::format("element {} is {} instead of {}", i, to_string(a), to_string(b));
  }
  return {};
}

/// Empty if they agree.
std::string difference(const Tensor& got, const Tensor& want, const Json& limits, const std::string& precision) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return fmt::format("{} {} instead of {} {}", to_string(got.type()), shape_text(got.shape()), to_string(want.type()),
                       shape_text(want.shape()));
  }
  const auto bound = limits.find(precision + "_rel_l2");
  return is_float(want.type()) && bound != limits.end() ? difference_in_norm(got, want, bound->get<double>())
                                                        : difference_in_elements(got, want, limits);
}

std::string judge_valid(const fs::path& folder, const Json& limits, const std::string& precision,
                        const Inference& infer) {
  for (int number = 0;; ++number) {
    const fs::path data = folder / fmt::format("test_data_set_{}", number);
    if (!fs::exists(data)) return number > 0 ? "passed" : "wrong: the case has no data";
    const Tensors got = infer(read_numbered(data, "input")), want = read_numbered(data, "output");
    if (got.size() != want.size()) return fmt::format("wrong: {} outputs instead of {}", got.size(), want.size());
    for (size_t i = 0; i < want.size(); ++i) {
      const std::string fault = difference(got[i], want[i], limits, precision);
      if (!fault.empty()) return fmt::format("wrong: data set {}, output {}: {}", number, i, fault);
    }
  }
}

std::string judge(const fs::path& folder, const std::string& precision, const Prepare& prepare) {
  const Json limits = read_limits(folder);
  const auto precisions = limits.value("precisions", std::vector<std::string>{"fp32"});
  const std::string name = folder.filename();
  if (std::ranges::count(precisions, precision) == 0 || is_drawn_by_numpy(name) || is_disputed(name)) return "skipped";
  const auto causes = limits.value("message_mentions", std::vector<std::string>());
  try {
    const Inference infer = prepare(folder / "model.onnx");
    return causes.empty() ? judge_valid(folder, limits, precision, infer) : "wrong: an invalid model was accepted";
  } catch (const Error& error) {
    const std::string message = to_lower(error.what());
    const auto is_named = [&](const std::string& cause) { return message.find(cause) != std::string::npos; };
    const bool is_fault = error.code() == Code::internal || error.code() == Code::device_failure;
    if (!is_fault && std::ranges::any_of(causes, is_named)) return "passed";
    return fmt::format("{}: {}", is_fault || !causes.empty() ? "wrong" : "refused", error.what());
  }
}

}  // namespace

std::vector<std::string> find_cases(const std::vector<std::string>& folders) {
  std::vector<std::string> cases;
  for (const std::string& folder : folders) {
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().filename() == "model.onnx") cases.push_back(entry.path().parent_path());
    }
  }
  std::ranges::sort(cases);
  return cases;
}

bool judge_cases(const std::vector<std::string>& cases, const std::string& precision, const Prepare& prepare) {
  std::map<std::string, int> counts;
  for (const fs::path folder : cases) {
    // The name goes out first, so that a crash points at its case.
    fmt::print("{} ", folder.filename().string());
    std::fflush(stdout);
    const std::string verdict = judge(folder, precision, prepare);
    fmt::print("{}\n", join(split(verdict, '\n'), " "));
    ++counts[verdict.substr(0, verdict.find(':'))];
  }
  fmt::print("{} passed, {} refused, {} wrong, {} skipped\n", counts["passed"], counts["refused"], counts["wrong"],
             counts["skipped"]);
  return counts["wrong"] == 0;
}

int exit_status(int argc, char** argv, bool (*work)(std::vector<std::string>)) {
  try {
    return work({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

}  // namespace ingot::test
