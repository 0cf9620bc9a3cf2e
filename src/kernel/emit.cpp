#include <algorithm>

#include "kernel/body.h"
#include "kernel/cost.h"
#include "kernel/group.h"
#include "kernel/indexing.h"

namespace ingot::kernel {
namespace {

/// The index of `value` in `list`, where it is added if it is new.
int find_or_append(Values& list, Value value) {
  const auto index = static_cast<int>(std::ranges::find(list, value) - list.begin());
  if (index == list.size()) list.push_back(value);
  return index;
}

}  // namespace

/// Turns a group's elements into instructions. Its recursion is as bounded as the group's size.
class Emitter {
 public:
  Emitter(const Group& group, const Layouts& layouts)
      : group_(group), layouts_(layouts), indices_(group.extents_.size()), registers_(group.elements_.size()) {
    int next_axis = 0;
    for (const bool as_column : {false, true}) {
      for (int axis = 0; axis < indices_.size(); ++axis) {
        if ((group.has_fold_ && group.is_column_[axis]) != as_column) continue;
        indices_[axis] = Expr::index(next_axis++, group.extents_[axis]);
        (as_column ? result_.kernel.columns : result_.kernel.rows).push_back(group.extents_[axis]);
      }
    }
  }

  FusedKernel run() {
    for (auto stored = group_.stores_.rbegin(); stored != group_.stores_.rend(); ++stored) {
      const ElementExpr& element = group_.elements_[*stored];
      const Register value = emit(*stored);
      const Location location = layouts_.of(element.value);
      const Expr offset = translate(at_position(location.offset, element.position));
      body_.add({Store{find_or_append(result_.outputs, location.owner), offset, value}, element.value.element()});
    }
    result_.kernel.body = body_.finish();
    result_.kernel = simplify(split_axes(std::move(result_.kernel)));
    return std::move(result_);
  }

 private:
  /// In terms of the kernel's own axes and registers.
  Expr translate(const Expr& e) {
    return substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind == Atom::Kind::size) return std::nullopt;
      return atom.kind == Atom::Kind::index ? indices_[atom.id] : Expr::datum(emit(atom.id), atom.right);
    });
  }

  std::vector<Expr> translate(std::vector<Expr> expressions) {
    for (Expr& e : expressions) e = translate(e);
    return expressions;
  }

  Register emit(int element) {
    if (!registers_[element]) registers_[element] = instructions_for(group_.elements_[element]);
    return *registers_[element];
  }

  Register instructions_for(const ElementExpr& element) {
    std::vector<Register> arguments;
    for (const int argument : element.arguments) arguments.push_back(emit(argument));
    const DataType type = element.value.element();
    if (element.kind == ElementExpr::Kind::literal) return body_.literal(element.literal, type);
    if (element.kind == ElementExpr::Kind::subscript) {
      return body_.add({Subscript{arguments[0], element.extent, translate(element.guards)}, type});
    }
    if (element.kind == ElementExpr::Kind::computed) return compute(element, arguments);
    return load(element);
  }

  Register load(const ElementExpr& element) {
    const Location location = layouts_.of(element.value);
    Load load = {find_or_append(result_.inputs, location.owner),
                 translate(at_position(location.offset, element.position)), translate(element.guards)};
    if (runs_without_columns(load.offset)) {
      const Position position = translate(element.position);
      for (size_t axis = 0; axis < position.size(); ++axis) {
        add_guard(load.guards, position[axis]);
        add_guard(load.guards, element.value.shape()[axis] - 1 - position[axis]);
      }
    }
    return body_.add({std::move(load), element.value.element()});
  }

  /// A load that does not vary by column runs even for an empty row, where its position may be out of range.
  bool runs_without_columns(const Expr& offset) const {
    const Kernel& kernel = result_.kernel;
    for (size_t k = 0; k < kernel.columns.size(); ++k) {
      if (uses_index(offset, static_cast<int>(kernel.rows.size() + k))) return false;
    }
    return !proves_less(0, product(kernel.columns));
  }

  Register compute(const ElementExpr& element, const std::vector<Register>& arguments) {
    const Value value = element.value;
    const DataType type = value.element();
    result_.origin = result_.origin.merged(value.node().origin);
    if (const auto* map = value.as<op::Map>()) {
      return body_.add({Apply{map->function, arguments, map->checks_overflow}, type});
    }
    if (const auto* iota = value.as<op::Iota>()) {
      return body_.add({Compute{translate(at_position(iota->value, element.position))}, type});
    }
    if (const auto* reindex = value.as<op::Reindex>()) {
      const Register fill = body_.literal(reindex->fill.as(type), type);
      return arguments.empty() ? fill : body_.choose(translate(element.conditions[0]), arguments[0], fill);
    }
    if (value.as<op::Concat>() != nullptr) {
      if (arguments.empty()) return body_.literal(0, type);
      Register chosen = arguments.back();
      for (int k = static_cast<int>(arguments.size()) - 2; k >= 0; --k) {
        chosen = body_.choose(translate(element.conditions[k]), arguments[k], chosen);
      }
      return chosen;
    }
    if (fold_length(value.node())) return body_.add({Fold{value.as<op::Reduce>()->reduction, arguments[0]}, type});
    return arguments.back();  // What a Gather found, or the only element that a Reduce has.
  }

  const Group& group_;
  const Layouts& layouts_;
  Position indices_;
  std::vector<std::optional<Register>> registers_;
  Body body_;
  FusedKernel result_;
};

FusedKernel Group::finish(const Layouts& layouts) const {
  return Emitter(*this, layouts).run();
}

}  // namespace ingot::kernel
