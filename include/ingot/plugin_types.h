#pragma once

// What the members of a plugin class are given; see <ingot/plugin_class.h>.

#include <ingot/plugin_abi.h>
#include <ingot/tensor.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace ingot::plugin {

namespace detail {
template <typename Class>
struct Adapter;
}

/// The size of an axis, as an expression over sizes that each run may decide. Valid within one call of `outputs`.
class Size {
 public:
  Size(int64_t value = 0) : value_(value) {}

  /// Set if it is the same in every run.
  std::optional<int64_t> constant() const {
    int64_t value = value_;
    if (call_ != nullptr && call_->is_constant(call_, handle_, &value) == 0) return std::nullopt;
    return value;
  }

  friend Size operator+(const Size& a, const Size& b) { return combine(INGOT_SIZE_ADD, a, b); }
  friend Size operator-(const Size& a, const Size& b) { return combine(INGOT_SIZE_SUBTRACT, a, b); }
  friend Size operator*(const Size& a, const Size& b) { return combine(INGOT_SIZE_MULTIPLY, a, b); }
  /// Rounds down. The divisor must be positive.
  friend Size operator/(const Size& a, const Size& b) { return combine(INGOT_SIZE_DIVIDE, a, b); }
  friend Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
  friend Size min(const Size& a, const Size& b) { return combine(INGOT_SIZE_MIN, a, b); }
  friend Size max(const Size& a, const Size& b) { return combine(INGOT_SIZE_MAX, a, b); }

  /// Unless this holds, the build fails with the message, or the run does if the sizes are dynamic.
  friend void require_at_most(const Size& a, const Size& b, const char* message) {
    if (IngotShapeCall* call = call_of(a, b)) {
      call->require_at_most(call, a.handle_in(call), b.handle_in(call), message);
    } else if (a.value_ > b.value_) {
      throw std::invalid_argument(message);
    }
  }
  friend void require_equal(const Size& a, const Size& b, const char* message) {
    require_at_most(a, b, message);
    require_at_most(b, a, message);
  }

 private:
  template <typename Class>
  friend struct detail::Adapter;

  Size(IngotShapeCall* call, IngotSize handle) : call_(call), handle_(handle) {}

  static IngotShapeCall* call_of(const Size& a, const Size& b) { return a.call_ != nullptr ? a.call_ : b.call_; }
  IngotSize handle_in(IngotShapeCall* call) const { return call_ != nullptr ? handle_ : call->constant(call, value_); }

  static Size combine(int32_t operation, const Size& a, const Size& b) {
    if (IngotShapeCall* call = call_of(a, b)) {
      return {call, call->combine(call, operation, a.handle_in(call), b.handle_in(call))};
    }
    switch (operation) {
      case INGOT_SIZE_ADD: return a.value_ + b.value_;
      case INGOT_SIZE_SUBTRACT: return a.value_ - b.value_;
      case INGOT_SIZE_MULTIPLY: return a.value_ * b.value_;
      case INGOT_SIZE_MIN: return std::min(a.value_, b.value_);
      case INGOT_SIZE_MAX: return std::max(a.value_, b.value_);
      default:
        if (b.value_ <= 0) throw std::invalid_argument("a size is divided by " + std::to_string(b.value_));
        return a.value_ / b.value_ - (a.value_ % b.value_ < 0 ? 1 : 0);
    }
  }

  IngotShapeCall* call_ = nullptr;  // Null for a plain number.
  IngotSize handle_ = 0;
  int64_t value_ = 0;
};

struct Type {
  DataType type = DataType::float32;
  std::vector<Size> shape = {};
};

using Types = std::vector<Type>;

/// A dense, row-major tensor on the device of the call. `Void` is const for an input.
template <typename Void>
class Operand {
 public:
  explicit Operand(const IngotTensor& tensor) : tensor_(tensor) {}

  DataType type() const { return static_cast<DataType>(tensor_.type); }
  int rank() const { return tensor_.rank; }
  /// A negative axis counts from the end.
  int64_t size(int axis) const {
    if (axis < -rank() || axis >= rank()) throw std::out_of_range("a tensor has no axis " + std::to_string(axis));
    return tensor_.shape[axis < 0 ? axis + rank() : axis];
  }
  int64_t element_count() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= tensor_.shape[axis];
    return count;
  }

  Void* raw_data() const { return tensor_.data; }
  /// The elements; throws unless `T` is the tensor's type.
  template <typename T>
  auto* data() const {
    if (type() != data_type_of<T>()) {
      throw std::invalid_argument("a tensor of ONNX's type " + std::to_string(tensor_.type) + " is used as type " +
                                  std::to_string(static_cast<int>(data_type_of<T>())));
    }
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(raw_data());
  }

 private:
  IngotTensor tensor_;
};

using Input = Operand<const void>;
using Output = Operand<void>;

/// One run; see `IngotCall`.
class Call {
 public:
  explicit Call(const IngotCall& call) : call_(&call) {}

  int input_count() const { return call_->input_count; }
  int output_count() const { return call_->output_count; }
  Input input(int position) const { return Input(call_->inputs[checked(position, input_count(), "input")]); }
  Output output(int position) const { return Output(call_->outputs[checked(position, output_count(), "output")]); }
  void* workspace() const { return call_->workspace; }
  size_t workspace_bytes() const { return call_->workspace_bytes; }
  /// The cudaStream_t that all work must go to.
  void* stream() const { return call_->stream; }
  /// The ordinal of the GPU; -1 for the CPU function.
  int device() const { return call_->device; }

 private:
  static int checked(int position, int count, const std::string& what) {
    if (position < 0 || position >= count)
      throw std::out_of_range("it has no " + what + " " + std::to_string(position));
    return position;
  }

  const IngotCall* call_;
};

/// Visits the members that are a plugin's attributes: to save them from the object, and to set them in an instance.
/// A member is an integer, a bool, a float, a std::string, or a std::vector of numbers, which also takes a tensor.
class Attributes {
 public:
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  void operator()(const char* name, Integer& member) {
    const auto saved = static_cast<int64_t>(member);
    if (const auto given = exchange(name, INGOT_ATTRIBUTE_INT, &saved, 1, "an integer")) {
      member = static_cast<Integer>(given->at(0));
      if (static_cast<int64_t>(member) != given->at(0)) refuse(name, "is out of range");
    }
  }
  void operator()(const char* name, float& member) {
    if (const auto given = exchange(name, INGOT_ATTRIBUTE_FLOAT, &member, 1, "a float")) member = given->at(0);
  }
  void operator()(const char* name, std::string& member) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(member.data());
    if (const auto given = exchange(name, INGOT_ATTRIBUTE_STRING, bytes, member.size(), "a string")) {
      member.assign(given->begin(), given->end());
    }
  }
  template <typename T>
  void operator()(const char* name, std::vector<T>& member) {
    const int32_t kind = std::is_same_v<T, float>     ? INGOT_ATTRIBUTE_FLOATS
                         : std::is_same_v<T, int64_t> ? INGOT_ATTRIBUTE_INTS
                                                      : INGOT_ATTRIBUTE_TENSOR;
    const char* what = "a list or a tensor of its member's type";
    if (auto given = exchange(name, kind, member.data(), member.size(), what)) member = std::move(*given);
  }

 private:
  template <typename Class>
  friend struct detail::Adapter;

  struct Storage {
    std::string name;
    std::string bytes;
    int64_t count;
  };

  Attributes() : is_saving_(true) {}
  Attributes(const IngotAttribute* given, int32_t count) : is_saving_(false), list_(given, given + count) {}

  [[noreturn]] static void refuse(const std::string& name, const std::string& problem) {
    throw std::invalid_argument("the attribute \"" + name + "\" " + problem);
  }

  /// Saves the values, or else returns those that the node gives.
  template <typename T>
  std::optional<std::vector<T>> exchange(const char* name, int32_t kind, const T* values, size_t count,
                                         const char* what) {
    const auto type = static_cast<int32_t>(data_type_of<T>());
    const bool is_scalar = kind == INGOT_ATTRIBUTE_INT || kind == INGOT_ATTRIBUTE_FLOAT;
    if (is_saving_) {
      const auto* bytes = reinterpret_cast<const char*>(values);
      storage_.push_back({name, std::string(bytes, bytes + count * sizeof(T)), static_cast<int64_t>(count)});
      Storage& kept = storage_.back();
      list_.push_back({kept.name.c_str(), kind, {kept.bytes.data(), type, is_scalar ? 0 : 1, &kept.count}});
      return std::nullopt;
    }
    const auto is_it = [&](const IngotAttribute& attribute) { return std::string(attribute.name) == name; };
    const auto found = std::find_if(list_.begin(), list_.end(), is_it);
    if (found == list_.end()) return std::nullopt;
    const Input given(found->value);
    if (found->value.type != type || (is_scalar && given.rank() != 0)) refuse(name, std::string("must be ") + what);
    list_.erase(found);
    return std::vector<T>(given.data<T>(), given.data<T>() + given.element_count());
  }

  const std::vector<IngotAttribute>& saved() const { return list_; }
  void refuse_unvisited() const {
    if (!list_.empty()) refuse(list_[0].name, "is not one of the plugin's");
  }

  bool is_saving_;
  std::vector<IngotAttribute> list_;  // Those saved so far, or those given and not yet visited.
  std::deque<Storage> storage_;
};

}  // namespace ingot::plugin
