#include "import/input_sizes.h"

#include <algorithm>

#include "base/shape.h"
#include "base/text.h"
#include "graph/check.h"
#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// How far to search from a bound or an assumed value for one that passes the checks.
constexpr int64_t search_width = 2048;

int64_t assumed_size(const std::string& name, size_t axis, size_t rank, bool is_float_input) {
  const std::string lower = to_lower(name);
  const auto mentions = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  if (mentions("batch")) return 1;
  if (mentions("seq") || mentions("token")) return 128;
  if (mentions("height") || mentions("width")) return 224;
  if (mentions("channel")) return 3;
  if (mentions("sample")) return 16000;
  if (axis == 0 && rank > 1) return 1;
  if (rank == 4 && is_float_input) return axis == 1 ? 3 : 224;
  return rank > 4 ? 32 : 128;
}

/// Some converters name every dynamic dimension alike, without meaning that they are equal.
bool is_named(const onnx::Dimension& dimension) {
  const std::string& name = dimension.name;
  return !dimension.size && !name.empty() && name != "?" && name != "None" && name != "-1";
}

std::string declared_text(const std::vector<onnx::Dimension>& shape) {
  return "[" +
         join(shape, ", ",
              [](const onnx::Dimension& dim) {
                return dim.size ? std::to_string(*dim.size) : dim.name.empty() ? "?" : quote(dim.name);
              }) +
         "]";
}

void validate(const ShapeRange& stated, const std::vector<onnx::Dimension>& declared) {
  const Remedy remedy{"correct the shape given for it"};
  for (const Shape* shape : {&stated.min, &stated.opt, &stated.max}) {
    bool fits = shape->size() == declared.size();
    for (size_t axis = 0; fits && axis < declared.size(); ++axis) {
      const int64_t size = (*shape)[axis];
      if (size > any_size.max) {
        fail(Code::invalid_argument, remedy, "the size {} of axis {} is above the limit of {}", size, axis,
             any_size.max);
      }
      fits = size >= 0 && declared[axis].size.value_or(size) == size;
    }
    if (!fits) {
      fail(Code::invalid_argument, remedy, "the shape {} does not fit the model's {}", shape_text(*shape),
           declared_text(declared));
    }
  }
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    if (stated.min[axis] <= stated.opt[axis] && stated.opt[axis] <= stated.max[axis]) continue;
    fail(Code::invalid_argument, remedy, "along axis {}, min {}, opt {} and max {} are not in order", axis,
         stated.min[axis], stated.opt[axis], stated.max[axis]);
  }
}

std::set<int> sizes_used(const Check& check) {
  std::set<int> ids;
  for_each_variable(check.condition, [&](const Atom& size) { ids.insert(size.id); });
  return ids;
}

int64_t count_failures(const std::vector<const Check*>& checks, const Sizes& sizes) {
  return std::ranges::count_if(checks, [&](const Check* check) { return evaluate(check->condition, sizes) < 0; });
}

}  // namespace

InputSizes::InputSizes(const std::vector<onnx::ValueInfo>& inputs, const std::map<std::string, ShapeRange>& stated) {
  for (const onnx::ValueInfo& input : inputs) {
    const auto range = stated.find(input.name);
    at_place("input " + quote(input.name), [&] { add_input(input, range == stated.end() ? nullptr : &range->second); });
  }
}

std::string size_name(const onnx::ValueInfo& input, size_t axis, const onnx::Dimension& dimension) {
  return is_named(dimension) ? dimension.name : fmt::format("{}.{}", input.name, axis);
}

InputSizes::Size& InputSizes::size_for(const onnx::ValueInfo& input, size_t axis, const onnx::Dimension& dimension) {
  const size_t place =
      is_named(dimension) ? named_.try_emplace(dimension.name, sizes_.size()).first->second : sizes_.size();
  shapes_.back().push_back(place);
  if (place < sizes_.size()) return sizes_[place];
  return sizes_.emplace_back(Size{size_name(input, axis, dimension)});
}

void InputSizes::add_input(const onnx::ValueInfo& input, const ShapeRange* stated) {
  if (!input.type) fail(Code::invalid_model, Remedy{"declare its type in the model"}, "it has no element type");
  if (!input.shape && stated == nullptr) {
    fail(Code::unsupported, Remedy{"give its shape with --shape"}, "the model does not tell its rank");
  }
  const auto declared = input.shape ? *input.shape : std::vector<onnx::Dimension>(stated->opt.size());
  if (stated != nullptr) validate(*stated, declared);
  shapes_.emplace_back();
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    const size_t known = sizes_.size();
    Size& size = size_for(input, axis, declared[axis]);
    if (declared[axis].size) {
      size.range = {*declared[axis].size, *declared[axis].size};
    } else if (stated != nullptr) {
      const Range range = {stated->min[axis], stated->max[axis]};
      if (size.is_stated && (size.range != range || size.typical != stated->opt[axis])) {
        fail(Code::invalid_argument, Remedy{"give both inputs the same sizes there"},
             "its dimension {} is given as {}:{}:{} here, and as {}:{}:{} before", quote(size.name), range.min,
             stated->opt[axis], range.max, size.range.min, size.typical, size.range.max);
      }
      size = {size.name, range, stated->opt[axis], true};
    } else if (sizes_.size() > known) {
      size.typical = assumed_size(declared[axis].name, axis, declared.size(), is_float(*input.type));
    }
  }
}

std::vector<Dims> InputSizes::declare(Emitter& emitter) {
  Dims exprs;
  for (Size& size : sizes_) {
    const Expr& expr = exprs.emplace_back(emitter.new_size(size.name, size.range, size.typical));
    size.id = expr.is_constant() ? std::nullopt : std::optional(expr.as_atom()->id);
  }
  std::vector<Dims> shapes;
  for (const auto& places : shapes_) {
    shapes.emplace_back();
    for (const size_t place : places) shapes.back().push_back(exprs[place]);
  }
  return shapes;
}

std::map<int, std::vector<const Check*>> InputSizes::checks_by_size(const std::vector<Check>& checks) const {
  const auto input_sizes = std::ranges::count_if(sizes_, [](const Size& size) { return size.id.has_value(); });
  std::map<int, std::vector<const Check*>> by_size;
  for (const Check& check : checks) {
    const std::set<int> ids = sizes_used(check);
    if (ids.empty() || *ids.rbegin() >= input_sizes) continue;
    for (const int id : ids) by_size[id].push_back(&check);
  }
  return by_size;
}

bool InputSizes::narrow_to(const std::vector<Check>& checks) {
  auto by_size = checks_by_size(checks);
  bool changed = false;
  for (Size& size : sizes_) {
    if (!size.id || size.is_stated) continue;
    std::vector<const Check*>& own = by_size[*size.id];
    std::erase_if(own, [](const Check* check) { return sizes_used(*check).size() > 1; });
    Sizes trial;
    for (int64_t least = size.range.min; least < search_width; ++least) {
      trial.set(*size.id, least);
      if (count_failures(own, trial) > 0) continue;
      changed = changed || least > size.range.min;
      size.range.min = least;
      break;
    }
  }
  return changed;
}

bool InputSizes::avoid_ones(const std::set<int>& ids) {
  bool changed = false;
  for (Size& size : sizes_) {
    if (!size.id || !ids.contains(*size.id) || size.typical != 1 || size.range.max < 2) continue;
    size.typical = 2;
    changed = true;
  }
  return changed;
}

void InputSizes::fit_typical(const std::vector<Check>& checks, Sizes& typical) {
  auto by_size = checks_by_size(checks);
  // Later inputs, such as masks, tend to follow from earlier ones.
  for (auto size = sizes_.rbegin(); size != sizes_.rend(); ++size) {
    if (!size->id || size->is_stated) continue;
    const std::vector<const Check*>& own = by_size[*size->id];
    const int64_t assumed = *typical.find(*size->id);
    int64_t best = assumed, fewest = count_failures(own, typical);
    for (int64_t distance = 1; fewest > 0 && distance < search_width; ++distance) {
      for (const int64_t candidate : {assumed + distance, assumed - distance}) {
        if (candidate < std::max<int64_t>(size->range.min, 1)) continue;
        typical.set(*size->id, candidate);
        if (const int64_t failures = count_failures(own, typical); failures < fewest) {
          best = candidate;
          fewest = failures;
        }
      }
    }
    typical.set(*size->id, best);
    size->typical = best;
  }
  Sizes stated;
  for (const Size& size : sizes_) {
    if (size.id && size.is_stated) stated.set(*size.id, size.typical);
  }
  for (const Check& check : checks) {
    if (!is_known(check.condition, stated) || evaluate(check.condition, stated) >= 0) continue;
    throw Error(Code::invalid_argument, message_of(check, stated), check.origin.text(),
                "tune for shapes that the model can take");
  }
}

}  // namespace ingot::frontend
