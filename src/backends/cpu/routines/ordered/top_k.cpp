#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {
namespace {

/// A key and a position. Sorting by both keeps ties in order.
using Ranked = std::pair<uint64_t, int64_t>;

/// Orders as the numbers do, with NaN last. The upper half of a narrow type's key is 0.
template <typename T>
uint64_t sort_key(const void* elements, int64_t position) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(read_number<T>(elements, position)) -
           static_cast<uint64_t>(std::numeric_limits<T>::min());
  } else {
    using Real = std::conditional_t<sizeof(T) == 8, double, float>;
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr int top = 8 * sizeof(Bits) - 1;
    // Adding 0 makes -0 the same as 0.
    const Real number = static_cast<Real>(read_number<T>(elements, position)) + 0;
    const auto bits = std::bit_cast<Bits>(number);
    return std::isnan(number) ? ~Bits{0} : bits ^ (-(bits >> top) | Bits{1} << top);
  }
}

/// A stable sort by the low `bytes` of the keys. Returns which of the two arrays has the result.
Ranked* radix_sort(Ranked* items, Ranked* spare, int64_t count, size_t bytes) {
  for (size_t shift = 0; shift < 8 * bytes; shift += 8) {
    std::array<int64_t, 256> starts = {};
    for (int64_t i = 0; i < count; ++i) ++starts[items[i].first >> shift & 0xff];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) spare[starts[items[i].first >> shift & 0xff]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

class TopKLaunch final : public Launch {
 public:
  TopKLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::TopK>(step.work)),
        type_(step.inputs[0].element),
        input_(evaluate(step.inputs[0].shape, sizes), how_.axis),
        output_(evaluate(step.outputs[0].shape, sizes), how_.axis),
        capacity_(std::min(input_.length, 2 * output_.length + 6)),
        team_(queue.team_for(static_cast<double>(input_.count * (3 * input_.length + 50 * output_.length)))) {
    ensure(output_.length <= input_.length, "k is at most the length of the axis");
  }

  size_t workspace_bytes() const override { return team_.size() * 2 * capacity_ * sizeof(Ranked); }

  void run(const Operands& operands) override {
    team_.share_out(input_.count, [&](Share share) {
      Ranked* memory = static_cast<Ranked*>(operands.workspace) + share.thread * 2 * capacity_;
      for (int64_t line = share.begin; line < share.end; ++line) {
        write_line(operands, line,
                   visit_type(type_, [&]<typename T>(T) { return rank<T>(operands.inputs[0], line, memory); }));
      }
    });
  }

 private:
  /// The best k of a line, in order.
  template <typename T>
  const Ranked* rank(const void* input, int64_t line, Ranked* memory) const {
    constexpr int64_t worth_insertion = 16;
    const int64_t stride = input_.stride, start = input_.position(line);
    const uint64_t flip = how_.largest ? ~uint64_t{0} : 0;
    const auto key_at = [=](int64_t i) { return sort_key<T>(input, start + i * stride) ^ flip; };
    if (output_.length > worth_insertion) return sorted(memory, gather_best(key_at, memory));
    if (output_.length > 0) insert_best(key_at, memory);
    return memory;
  }

  template <typename Keys>
  void insert_best(const Keys key_at, Ranked* best) const {
    const int64_t last = output_.length - 1, length = input_.length;
    const auto insert = [&](Ranked item, int64_t place) {
      for (; place > 0 && item.first < best[place - 1].first; --place) best[place] = best[place - 1];
      best[place] = item;
    };
    for (int64_t i = 0; i <= last; ++i) insert({key_at(i), i}, i);
    for (int64_t i = last + 1; i < length; ++i) {
      if (const uint64_t key = key_at(i); key < best[last].first) [[unlikely]]
        insert({key, i}, last);
    }
  }

  /// Collects candidates, among which are the best k, and returns their count. Whenever there is no more room, only
  /// the best stay, and the worst of those then turns most elements away.
  template <typename Keys>
  int64_t gather_best(const Keys key_at, Ranked* candidates) const {
    const int64_t k = output_.length, length = input_.length;
    int64_t count = 0;
    for (; count < capacity_; ++count) candidates[count] = {key_at(count), count};
    for (int64_t i = capacity_; i < length;) {
      std::nth_element(candidates, candidates + k - 1, candidates + count);
      const uint64_t limit = candidates[k - 1].first;
      for (count = k; i < length; ++i) {
        const uint64_t key = key_at(i);
        if (key >= limit) [[likely]]
          continue;
        if (count == capacity_) break;
        candidates[count++] = {key, i};
      }
    }
    return count;
  }

  const Ranked* sorted(Ranked* candidates, int64_t count) const {
    constexpr int64_t worth_radix_sort = 128;
    // Candidates that were never thinned out are still in the order of their positions.
    if (capacity_ == input_.length && count >= worth_radix_sort) {
      return radix_sort(candidates, candidates + capacity_, count, std::max(size_of(type_), sizeof(float)));
    }
    std::sort(candidates, candidates + count);
    return candidates;
  }

  void write_line(const Operands& operands, int64_t line, const Ranked* ranking) const {
    const int64_t from = input_.position(line), to = output_.position(line);
    visit_type(type_, [&]<typename T>(T) {
      for (int64_t rank = 0; rank < output_.length; ++rank) {
        const int64_t place = ranking[rank].second;
        std::memcpy(static_cast<T*>(operands.outputs[0]) + to + rank * output_.stride,
                    static_cast<const T*>(operands.inputs[0]) + from + place * input_.stride, sizeof(T));
        static_cast<int64_t*>(operands.outputs[1])[to + rank * output_.stride] = place;
      }
    });
  }

  op::TopK how_;
  DataType type_;
  AxisLines input_;
  AxisLines output_;
  int64_t capacity_;
  Team team_;
};

}  // namespace

std::unique_ptr<Routine> load_top_k(const LoadRequest& request) {
  return std::make_unique<StepRoutine<TopKLaunch>>(request.step);
}

}  // namespace ingot::cpu
