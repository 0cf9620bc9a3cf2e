#include "backends/cuda/generate/pieces.h"

#include <algorithm>

#include "backends/cuda/generate/generate.h"
#include "base/data_type.h"

namespace ingot::cuda {

Scratch Pieces::add_scratch(DataType type, const Expr& elements) {
  const Scratch scratch = {static_cast<int>(step_.inputs.size()), static_cast<int>(step_.outputs.size())};
  const View view = {.element = type, .shape = {elements}};
  step_.inputs.push_back(view);
  step_.outputs.push_back(view);
  byte_offsets_.push_back(workspace_bytes_);
  workspace_bytes_ = workspace_bytes_ + ceil_div(elements * size_of(type), 16) * 16;
  return scratch;
}

void Pieces::add(const kernel::Kernel& piece, const std::string& prefix, Recipe& recipe) const {
  const auto is_store = [](const kernel::Instruction& each) {
    return std::holds_alternative<kernel::Store>(each.what);
  };
  if (std::ranges::none_of(piece.body, is_store)) return;
  const Problem problem(kernel::simplify(piece), step_, problem_.options(), problem_.target());
  Recipe part;
  single_kernel_schedules(problem).front().write(part);
  for (int number = 0; number < byte_offsets_.size(); ++number) {
    const Address address = {Address::Of::workspace, 0, byte_offsets_[number]};
    redirect(part, Address::Of::input, static_cast<int>(problem_.step().inputs.size()) + number, address);
    redirect(part, Address::Of::output, static_cast<int>(problem_.step().outputs.size()) + number, address);
  }
  append_renamed(std::move(part), prefix, recipe);
  recipe.workspace_bytes = workspace_bytes_;
}

}  // namespace ingot::cuda
