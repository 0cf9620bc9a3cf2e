#include "backends/cpu/interpreter/repack.h"

#include <algorithm>
#include <set>

#include "backends/cpu/interpreter/blocking.h"
#include "base/data_type.h"
#include "kernel/indexing.h"
#include "kernel/walk.h"

namespace ingot::cpu {
namespace {

using kernel::Kernel;

constexpr int64_t fewest_planes = 16;
constexpr double cycles_per_copied_element = 0.8;

/// Whether `e` is at least 0 wherever the guards are. Taking away a multiple of a guard can only lower it there.
bool is_non_negative_under(Expr e, const std::vector<Expr>& guards) {
  for (const Expr& guard : guards) {
    if (guard.is_constant()) continue;
    const Term& lead = guard.terms()[0];
    const Expr variable = Expr::sum(0, {{1, lead.factors}});
    const auto match =
        std::ranges::find(e.terms(), variable, [](const Term& term) { return Expr::sum(0, {{1, term.factors}}); });
    if (match != e.terms().end() && match->coefficient / lead.coefficient > 0)
      e = e - guard * (match->coefficient / lead.coefficient);
  }
  return e.range().min >= 0;
}

/// An input as [images, planes, plane_size], where one of the kernel's axes picks the plane.
struct Planes {
  int input = 0;
  int axis = 0;
  int64_t count = 0;
  int64_t size = 0;

  /// The offset in [images, plane_size, planes], if the load's can be taken apart.
  std::optional<Expr> transposed(const kernel::Load& load) const {
    const Expr& offset = load.offset;
    if (stride_along(offset, axis) != Expr(size)) return std::nullopt;
    const Expr plane = Expr::index(axis, count), rest = offset - plane * size;
    std::vector<Term> whole_images;
    for (const Term& term : rest.terms()) {
      if (term.coefficient % (count * size) == 0) whole_images.push_back(term);
    }
    const Expr image = Expr::sum(0, std::move(whole_images)), place = rest - image;
    if (!is_non_negative_under(place, load.guards) || !is_non_negative_under(size - 1 - place, load.guards))
      return std::nullopt;
    return image + place * count + plane;
  }
};

std::optional<Repacking> repack(const Kernel& kernel, const Planes& planes, int64_t elements, DataType type) {
  if (planes.count < fewest_planes || planes.size < fewest_planes || elements % (planes.count * planes.size) != 0)
    return {};
  Kernel reader = kernel;
  for (kernel::Instruction& instruction : reader.body) {
    auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load == nullptr || load->input != planes.input) continue;
    const std::optional<Expr> offset = planes.transposed(*load);
    if (!offset) return {};
    load->offset = *offset;
  }
  const auto positions = static_cast<double>(product(kernel::extents_of(kernel)).offset());
  const double saved = positions * (cycles_per_position(kernel) - cycles_per_position(reader));
  if (saved < cycles_per_copied_element * static_cast<double>(elements)) return {};

  const Dims shape = {elements / (planes.count * planes.size), planes.count, planes.size};
  const Position at = identity_position(shape);
  const Expr to = flatten({at[0], at[2], at[1]}, {shape[0], shape[2], shape[1]});
  const Kernel copy = {
      shape, {}, {{kernel::Load{planes.input, flatten(at, shape)}, type}, {kernel::Store{0, to, 0}, type}}};
  return Repacking{planes.input, elements * size_of(type), kernel::simplify(copy), std::move(reader)};
}

}  // namespace

std::optional<Repacking> find_repacking(const Kernel& kernel, std::span<const int64_t> counts) {
  std::set<int> tried;
  for (const kernel::Instruction& instruction : kernel.body) {
    const auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load == nullptr || counts[load->input] == 0 || (!kernel::uses_data(load->offset) && kernel.columns.size() < 2))
      continue;
    if (!tried.insert(load->input).second) continue;
    for (int axis = 0; axis < kernel.rows.size(); ++axis) {
      const int64_t size = stride_along(load->offset, axis).value_or(0).constant().value_or(0);
      const Planes planes = {load->input, axis, kernel.rows[axis].offset(), size};
      if (auto found = repack(kernel, planes, counts[load->input], instruction.type)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace ingot::cpu
