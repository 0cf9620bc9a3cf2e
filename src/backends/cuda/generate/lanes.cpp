#include "backends/cuda/generate/lanes.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

constexpr int vector_bytes = 16;

// Instructions issued, with a penalty where a warp's access touches only a part of each sector.
double access_cost(const Access& access, const VectorizedKernel& kernel) {
  const double elements = access.traffic / access.element_bytes;
  if (kernel.width() == 1) return elements;
  if (!kernel.varies(access.instruction)) return elements / kernel.width();
  if (!kernel.is_vector(access.instruction)) return elements * (access.is_store ? 4 : 1.25);
  const int bytes = kernel.width() * access.element_bytes;
  return bytes <= vector_bytes ? elements / kernel.width() : 2 * access.traffic / vector_bytes;
}

// The divisions in `e` that are done anew for each element. Those of the lane alone fold into constants.
int count_divisions(const Expr& e, int width) {
  int count = 0;
  for (const Term& term : e.terms()) {
    for (const auto& atom : term.factors) {
      if (!atom->varies || atom->is_variable()) continue;
      if (uses_index(atom->left, position_counter) && (width == 1 || uses_index(atom->left, lane_counter))) ++count;
    }
  }
  return count;
}

double index_cost(const Access& access, const VectorizedKernel& kernel) {
  int divisions = 0;
  kernel::for_each_expression(kernel.body()[access.instruction], [&](const Expr& e) {
    divisions = std::max(divisions, count_divisions(e, kernel.width()));
  });
  return divisions * access.traffic / access.element_bytes / 2;
}

// A Subscript that faults becomes 0, and even that is out of range if its extent is 0.
void guard_against_empty_extents(kernel::Load& load) {
  for_each_variable(load.offset, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::datum) load.guards.push_back(atom.right - 1);
  });
}

}  // namespace

VectorLanes choose_lanes(const Problem& problem, std::optional<int> axis, const std::vector<Access>& accesses,
                         int widest) {
  VectorLanes best = {axis, 1};
  if (!axis) return best;
  double best_cost = std::numeric_limits<double>::infinity();
  for (int width = 1; width <= widest && known_divisor(problem.extents()[*axis]) % width == 0; width *= 2) {
    Position position = identity_position(problem.extents());
    assign_counter(problem, {*axis}, {axis, width}, position_counter, position);
    const VectorizedKernel kernel(problem, position, {axis, width});
    double cost = 0;
    for (const Access& access : accesses) cost += access_cost(access, kernel) + index_cost(access, kernel);
    if (cost >= best_cost) continue;
    best.width = width;
    best_cost = cost;
  }
  return best;
}

Expr count_vectors(const Problem& problem, const Axes& axes, VectorLanes lanes) {
  Expr count = 1;
  for (const int axis : axes) count = count * floor_div(problem.extents()[axis], axis == lanes.axis ? lanes.width : 1);
  return count;
}

void assign_counter(const Problem& problem, Axes axes, VectorLanes lanes, Counter counter, Position& position) {
  std::ranges::stable_partition(axes, [&](int axis) { return axis != lanes.axis; });
  Dims shape;
  for (const int axis : axes) shape.push_back(count_vectors(problem, {axis}, lanes));
  const Position coordinates = unflatten(Expr::index(counter, product(shape)), shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int width = axes[i] == lanes.axis ? lanes.width : 1;
    position[axes[i]] = coordinates[i] * width + Expr::index(lane_counter, width);
  }
}

VectorizedKernel::VectorizedKernel(const Problem& problem, const Position& position, VectorLanes lanes)
    : body_(problem.kernel().body), width_(lanes.width) {
  const bool folds_lanes = lanes.axis >= static_cast<int>(problem.row_axes().size());
  for (kernel::Instruction& instruction : body_) {
    kernel::for_each_expression(instruction, [&](Expr& e) { e = at_position(e, position); });
    bool is_vector = false;
    if (auto* load = std::get_if<kernel::Load>(&instruction.what)) {
      guard_against_empty_extents(*load);
      share_between_lanes(load->guards);
      is_vector = fits_vector(load->offset, problem.step().inputs[load->input]) &&
                  std::ranges::none_of(load->guards, [&](const Expr& guard) { return differs(guard); });
    } else if (auto* store = std::get_if<kernel::Store>(&instruction.what)) {
      is_vector = fits_vector(store->offset, problem.step().outputs[store->output]);
    } else if (auto* test = std::get_if<kernel::Test>(&instruction.what)) {
      share_between_lanes(test->conditions);
    } else if (auto* subscript = std::get_if<kernel::Subscript>(&instruction.what)) {
      share_between_lanes(subscript->guards);
    }

    bool varies = false;
    kernel::for_each_register(instruction, [&](Register operand) { varies = varies || varies_[operand]; });
    kernel::for_each_expression(instruction, [&](const Expr& e) { varies = varies || differs(e); });
    varies_.push_back(varies && !(folds_lanes && std::holds_alternative<kernel::Fold>(instruction.what)));
    is_vector_.push_back(is_vector);
  }
}

Expr VectorizedKernel::at_first_lane(const Expr& e) {
  return substitute(e, [](const Atom& atom) {
    return atom.kind == Atom::Kind::index && atom.id == lane_counter ? std::optional<Expr>(0) : std::nullopt;
  });
}

bool VectorizedKernel::differs(const Expr& e) const {
  bool found = false;
  for_each_variable(e, [&](const Atom& atom) {
    found = found || (atom.kind == Atom::Kind::index && atom.id == lane_counter) ||
            (atom.kind == Atom::Kind::datum && varies_[atom.id]);
  });
  return found;
}

// A condition whose sign changes only between vectors is tested once for all lanes.
void VectorizedKernel::share_between_lanes(std::vector<Expr>& conditions) const {
  std::erase_if(conditions, proves_non_negative);
  for (Expr& condition : conditions) {
    if (differs(condition) && !differs(floor_div(condition, width_))) condition = at_first_lane(condition);
  }
}

bool VectorizedKernel::fits_vector(const Expr& offset, const View& view) const {
  const Expr first = offset - Expr::index(lane_counter, width_);
  const int alignment = std::min<int>(width_, vector_bytes / size_of(view.element));
  return width_ > 1 && !differs(first) && known_divisor(first + view.offset) % alignment == 0;
}

}  // namespace ingot::cuda
