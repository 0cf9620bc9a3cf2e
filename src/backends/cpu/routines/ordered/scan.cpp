#include <array>

#include "backends/cpu/interpreter/scalar_loops.h"
#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {
namespace {

class ScanLaunch final : public Launch {
 public:
  ScanLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Scan>(step.work)),
        type_(step.inputs[0].element),
        identity_(identity_of(how_.reduction, type_)),
        lines_(evaluate(step.inputs[0].shape, sizes), how_.axis),
        team_(queue.team_for(4 * static_cast<double>(lines_.count * lines_.length))) {}

  size_t workspace_bytes() const override { return 0; }

  void run(const Operands& operands) override {
    team_.share_out(lines_.count, [&](Share share) {
      if (type_ == DataType::float32 && lines_.stride >= fewest_abreast) return scan_abreast(operands, share);
      visit_type(type_, [&]<typename T>(T) {
        for (int64_t line = share.begin; line < share.end; ++line) scan_line<T>(operands, line);
      });
    });
  }

 private:
  static constexpr int64_t fewest_abreast = 16;
  static constexpr int64_t most_abreast = 1024;

  /// Takes lines that are neighbours in memory together, in vectors.
  void scan_abreast(const Operands& operands, Share share) const {
    const Loop widen = conversion_loop(type_, DataType::float64), narrow = conversion_loop(DataType::float64, type_);
    const Loop combine = function_loop(function_of(how_.reduction), DataType::float64);
    std::array<double, most_abreast> totals, terms;
    const void* const totals_and_terms[] = {totals.data(), terms.data()};
    for (int64_t line = share.begin, count = 0; line < share.end; line += count) {
      count = std::min({most_abreast, share.end - line, lines_.stride - line % lines_.stride});
      std::fill_n(totals.begin(), count, identity_.real());
      for (int64_t i = 0; i < lines_.length; ++i) {
        const int64_t position = lines_.position(line, how_.reverse ? lines_.length - 1 - i : i);
        const void* const input = static_cast<const float*>(operands.inputs[0]) + position;
        float* const output = static_cast<float*>(operands.outputs[0]) + position;
        widen(terms.data(), &input, count);
        if (how_.exclusive) narrow(output, totals_and_terms, count);
        combine(totals.data(), totals_and_terms, count);
        if (!how_.exclusive) narrow(output, totals_and_terms, count);
      }
    }
  }

  template <typename T>
  void scan_line(const Operands& operands, int64_t line) const {
    auto total =
        std::is_integral_v<T> ? static_cast<Number<T>>(identity_.integer()) : static_cast<Number<T>>(identity_.real());
    const int64_t step = how_.reverse ? -lines_.stride : lines_.stride;
    int64_t position = lines_.position(line, how_.reverse ? lines_.length - 1 : 0);
    // Copies, which the stores cannot alias.
    const op::Scan how = how_;
    const void* const input = operands.inputs[0];
    void* const output = operands.outputs[0];
    for (int64_t left = lines_.length; left > 0; --left, position += step) {
      const Number<T> before = total;
      total = combine(how.reduction, total, read_number<T>(input, position));
      write_number<T>(output, position, how.exclusive ? before : total);
    }
  }

  op::Scan how_;
  DataType type_;
  Scalar identity_;
  AxisLines lines_;
  Team team_;
};

}  // namespace

std::unique_ptr<Routine> load_scan(const LoadRequest& request) {
  return std::make_unique<StepRoutine<ScanLaunch>>(request.step);
}

}  // namespace ingot::cpu
