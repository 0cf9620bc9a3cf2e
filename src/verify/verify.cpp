#include "verify/verify.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "import/order.h"
#include "plan/nesting.h"
#include "precision/ranges.h"
#include "reference/evaluate.h"

namespace ingot::verification {
namespace {

/// Raises the tolerance to suit the types that the program computes in.
void allow_for(const Program& program, Tolerance& tolerance) {
  const auto allow_for_type = [&](DataType type) {
    if (is_half(type)) tolerance.limit = std::max(tolerance.limit, type == DataType::float16 ? 1e-2 : 6e-2);
  };
  for (const Buffer& buffer : program.buffers) allow_for_type(buffer.type.element);
  for (const Step& step : program.steps) {
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
      for (const kernel::Instruction& instruction : kernel->body) allow_for_type(instruction.type);
    }
    for (const Program* inner : programs_in(step)) allow_for(*inner, tolerance);
  }
}

/// Whether the program quantises anything at run time. Weight-only quantisation does not.
bool quantizes_at_run_time(const Program& program) {
  const auto is_rounding = [](const kernel::Instruction& instruction) {
    const auto* apply = std::get_if<kernel::Apply>(&instruction.what);
    if (apply == nullptr) return false;
    return apply->function == Function::round ||
           (apply->function == Function::cast && instruction.type == DataType::float8e4m3fn);
  };
  return has_step(program, [&](const Step& step) {
    const kernel::Kernel* kernel = kernel_in(step);
    return is_quantized(step) || (kernel != nullptr && std::ranges::any_of(kernel->body, is_rounding));
  });
}

/// In a quantised engine a value near a tie may round either way, and over a few layers that adds up to as much as the
/// quantisation error itself. So the tolerance is loose, and each step is also checked separately.
Tolerance tolerance_for(const Rebuilder& rebuilder, const onnx::Model& model) {
  const Plan& plan = rebuilder.subject().engine->plan();
  if (rebuilder.is_calibrated() || (calibration::has_quantizers(model) && quantizes_at_run_time(plan.main)))
    return {1e-1, true};
  Tolerance tolerance;
  if (plan.options.allow_tf32 && plan.target.kind == Device::Kind::cuda) tolerance.limit = 1e-2;
  allow_for(plan.main, tolerance);
  return tolerance;
}

bool is_all_finite(const Tensor& tensor) {
  return !is_float(tensor.type()) || std::ranges::all_of(reals_in(tensor), [](double x) { return std::isfinite(x); });
}

class EngineVerifier {
 public:
  EngineVerifier(BuildUnderTest subject, Case whole, const Options& options)
      : rebuilder_(std::move(subject)),
        whole_(std::move(whole)),
        options_(options),
        names_(frontend::names_of(whole_.model.graph.outputs)),
        report_{tolerance_for(rebuilder_, whole_.model)} {
    report_.tolerance.limit = options.tolerance.value_or(report_.tolerance.limit);
  }

  Report verify() {
    const std::vector<Tensor> got = run(rebuilder_.subject().engine, whole_.inputs);
    const bool has_data = !whole_.expected.empty();
    if (!has_data) run_oracle();
    for (size_t at = 0; at < got.size(); ++at)
      report_.outputs.push_back(compare(got[at], whole_.expected.at(at), tolerance()));
    const bool mismatches = compare(got, whole_.expected, tolerance()).exceeds(tolerance());
    try {
      if (mismatches && has_data) run_oracle();
    } catch (const Error& error) {
      if (error.code() == Code::cancelled) throw;
      report_.root_cause = {.kind = RootCause::Kind::unknown, .detail = error.what()};
      return std::move(report_);
    }

    if (compare(got, whole_.expected, tolerance()).exceeds(tolerance())) {
      diagnose(got);
    } else if (mismatches) {
      report_.root_cause = {RootCause::Kind::reference};
    } else if (tolerance().allows_one_step) {
      check_quantized();
    }
    // A model that is float16 itself overflows in the oracle too.
    const bool may_overflow = !report_.overflow && !std::ranges::all_of(got, is_all_finite);
    if (may_overflow) report_.overflow = find_overflow(rebuilder_, whole_);
    return std::move(report_);
  }

 private:
  const Tolerance& tolerance() const { return report_.tolerance; }

  void run_oracle() {
    options_.reporter.progress("running the oracle", 0, 1);
    oracle_.emplace(rebuilder_, whole_);
    whole_.expected = oracle_->values_of(names_);
    if (!rebuilder_.is_calibrated()) return;
    unquantized_ = std::exchange(whole_.expected, rebuilder_.oracle(whole_));
    report_.quantization_error = compare(whole_.expected, unquantized_, tolerance()).error;
  }

  void check_quantized() {
    options_.reporter.progress("checking each step", 0, 1);
    report_.root_cause = find_wrong_tactic(rebuilder_.subject().engine, whole_.inputs);
    if (report_.root_cause || unquantized_.empty()) return;
    // The oracle ran on the graph after quantisation, so the passes before that are still unchecked.
    BuildUnderTest in_fp32 = rebuilder_.subject();
    in_fp32.passes.precision = Precision::fp32;
    const Rebuilder float_rebuilder(std::move(in_fp32));
    const Tolerance float_tolerance = {1e-2};  // Loose enough for a model that is float16 itself.
    const Case float_case = {whole_.model, whole_.inputs, unquantized_};
    if (const auto failure = try_case(float_rebuilder, float_case, float_tolerance)) {
      const RootCause root_cause = find_root_cause(float_rebuilder, *failure, float_tolerance);
      if (root_cause.kind == RootCause::Kind::pass) report_.root_cause = root_cause;
    }
  }

  void diagnose(const std::vector<Tensor>& got) {
    size_t wrong = 0;
    while (!compare(got[wrong], whole_.expected[wrong], tolerance()).exceeds(tolerance())) ++wrong;
    Bisector bisector(rebuilder_, whole_, *oracle_, tolerance(), options_.reporter);
    const std::optional<FailingCase> head = bisector.find_first_wrong(names_[wrong]);
    const FailingCase first = head.value_or(
        FailingCase{whole_, rebuilder_.subject().engine, compare(got[wrong], whole_.expected[wrong], tolerance())});
    const std::string& name = head ? head->given.model.graph.outputs[0].name : names_[wrong];
    const onnx::Node* node = bisector.producer_of(name);
    report_.first_wrong = {name, node != nullptr ? frontend::node_label(*node) : "", first.difference};

    const FailingCase smallest = head ? bisector.narrow(*head) : first;
    options_.reporter.progress("finding the cause", 0, 1);
    const RootCause root_cause = find_root_cause(rebuilder_, smallest, tolerance());
    report_.root_cause = root_cause;
    if (root_cause.name == "use_float16" || first.difference.kind == Difference::Kind::not_finite) {
      report_.overflow = find_overflow(rebuilder_, first.given);
    }
    if (options_.reduces) report_.reduced = make_reproducer(rebuilder_, smallest, root_cause, tolerance());
  }

  Rebuilder rebuilder_;
  Case whole_;
  const Options& options_;
  std::vector<std::string> names_;
  Report report_;
  std::optional<TensorOracle> oracle_;
  std::vector<Tensor> unquantized_;
};

}  // namespace

Report verify(BuildUnderTest subject, Case whole, const Options& options) {
  return EngineVerifier(std::move(subject), std::move(whole), options).verify();
}

}  // namespace ingot::verification
