#include "compat/core/plugins/shape_tape.h"

#include <algorithm>

namespace ingot::compat {
namespace {

int64_t compute(int64_t code, int64_t a, int64_t b) {
  switch (code) {
    case INGOT_SIZE_ADD: return a + b;
    case INGOT_SIZE_SUBTRACT: return a - b;
    case INGOT_SIZE_MULTIPLY: return a * b;
    case INGOT_SIZE_MIN: return std::min(a, b);
    case INGOT_SIZE_MAX: return std::max(a, b);
    default: return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0);
  }
}

}  // namespace

ShapeTape::Entry* ShapeTape::add(int64_t code, int64_t first, int64_t second) {
  Entry& added = entries_.emplace_back();
  std::tie(added.code, added.first, added.second, added.position) =
      std::tuple(code, first, second, entries_.size() - 1);
  return &added;
}

const nv::IDimensionExpr& ShapeTape::combine(int64_t code, const nv::IDimensionExpr& first,
                                             const nv::IDimensionExpr& second) {
  const auto &a = static_cast<const Entry&>(first), &b = static_cast<const Entry&>(second);
  if (a.isSizeTensor() || b.isSizeTensor()) misuse_ = "it computes a size from a size tensor";
  if (code == INGOT_SIZE_DIVIDE && b.isConstant() && b.first <= 0) misuse_ = "it divides a size by less than 1";
  if (a.isConstant() && b.isConstant()) return *constant(compute(code, a.first, b.first));
  return *add(code, a.position, b.position);
}

const nv::IDimensionExpr* ShapeTape::operation(nv::DimensionOperation operation, const nv::IDimensionExpr& first,
                                               const nv::IDimensionExpr& second) noexcept {
  using enum nv::DimensionOperation;
  const auto minus = [&](const auto& a, const auto& b) -> auto& { return combine(INGOT_SIZE_SUBTRACT, a, b); };
  const auto is_positive = [&](const auto& a) -> auto& {
    return combine(INGOT_SIZE_MIN, combine(INGOT_SIZE_MAX, a, *constant(0)), *constant(1));
  };
  switch (operation) {
    case kSUM: return &combine(INGOT_SIZE_ADD, first, second);
    case kSUB: return &minus(first, second);
    case kPROD: return &combine(INGOT_SIZE_MULTIPLY, first, second);
    case kMAX: return &combine(INGOT_SIZE_MAX, first, second);
    case kMIN: return &combine(INGOT_SIZE_MIN, first, second);
    case kFLOOR_DIV: return &combine(INGOT_SIZE_DIVIDE, first, second);
    case kCEIL_DIV:
      return &combine(INGOT_SIZE_DIVIDE, minus(combine(INGOT_SIZE_ADD, first, second), *constant(1)), second);
    case kLESS: return &is_positive(minus(second, first));
    case kEQUAL:
      return &minus(minus(*constant(1), is_positive(minus(second, first))), is_positive(minus(first, second)));
  }
  misuse_ = "it uses an operation on sizes that does not exist";
  return &first;
}

const nv::IDimensionExpr* ShapeTape::declareSizeTensor(int32_t output, const nv::IDimensionExpr& /*opt*/,
                                                       const nv::IDimensionExpr& upper) noexcept {
  const auto& bound = static_cast<const Entry&>(upper);
  if (output < 0 || bound.isSizeTensor()) misuse_ = "it declares a size tensor without an output or a known bound";
  Entry* size = add(bound.code, bound.first, bound.second);
  size->size_output = output;
  return size;
}

const ShapeTape::Entry& ShapeTape::entry(const nv::IDimensionExpr* size) const {
  if (misuse_ != nullptr) fail(Code::plugin, "{}", misuse_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& own) { return &own == size; });
  if (found == entries_.end()) fail(Code::plugin, "it gives a size that is null, or not of this IExprBuilder");
  return *found;
}

Shape ShapeTape::record() const {
  Shape numbers;
  for (const Entry& own : entries_) numbers.insert(numbers.end(), {own.code, own.first, own.second});
  return numbers;
}

Shape ShapeTape::replay(const Shape& record, const std::function<int64_t(int64_t, int64_t)>& size) {
  Shape values;
  std::vector<bool> is_known;
  for (size_t at = 0; at + 2 < record.size(); at += 3) {
    const int64_t code = record[at], a = record[at + 1], b = record[at + 2];
    if (code < 0) {
      values.push_back(code == constant_code ? a : size(a, b));
      is_known.push_back(code == constant_code || values.back() >= 0);
    } else {
      is_known.push_back(is_known.at(a) && is_known.at(b));
      values.push_back(is_known.back() ? compute(code, values.at(a), values.at(b)) : -1);
    }
  }
  return values;
}

std::vector<IngotSize> ShapeTape::replay(const Shape& record, IngotShapeCall& call,
                                         const std::function<IngotSize(int64_t, int64_t)>& size) {
  std::vector<IngotSize> values;
  for (size_t at = 0; at + 2 < record.size(); at += 3) {
    const int64_t code = record[at], a = record[at + 1], b = record[at + 2];
    values.push_back(code == constant_code ? call.constant(&call, a)
                     : code == input_code
                         ? size(a, b)
                         : call.combine(&call, static_cast<int32_t>(code), values.at(a), values.at(b)));
  }
  return values;
}

}  // namespace ingot::compat
