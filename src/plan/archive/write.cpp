#include "base/hash.h"
#include "plan/archive/archive.h"
#include "plan/archive/exprs.h"
#include "plan/archive/fields.h"

namespace ingot {
namespace {

class ArchiveWriter {
 public:
  /// Without a store, blobs go into the archive.
  explicit ArchiveWriter(StoreBlob store, bool keeps_names = true)
      : store_(std::move(store)), exprs_(wire_, keeps_names) {}

  template <typename... Parts>
  std::string archive(const Parts&... parts) {
    wire_.natural(plan_version);
    (write(parts), ...);
    return wire_.take();
  }

 private:
  template <typename T>
  void write(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      wire_.real(value);
    } else if constexpr (std::is_enum_v<T> || std::is_unsigned_v<T>) {
      wire_.natural(static_cast<uint64_t>(value));
    } else if constexpr (std::is_integral_v<T>) {
      wire_.integer(value);
    } else {
      for_each_member(value, [&](const auto&... members) { (this->write(members), ...); });
    }
  }

  template <typename T>
  void write(const std::vector<T>& items) {
    wire_.natural(items.size());
    for (const T& item : items) write(item);
  }

  template <typename T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  template <typename... Kinds>
  void write(const std::variant<Kinds...>& value) {
    wire_.natural(value.index());
    std::visit([&](const auto& kind) { this->write(kind); }, value);
  }

  void write(const std::string& text) { wire_.text(text); }
  void write(const Expr& e) { exprs_.write(e); }
  void write(const std::shared_ptr<Program>& program) { write(*program); }

  void write(const Scalar& scalar) {
    write(scalar.is_real());
    scalar.is_real() ? wire_.real(scalar.real()) : wire_.integer(scalar.integer());
  }

  void write(const Origin& origin) {
    wire_.natural(origin.nodes().size());
    for (const std::string& node : origin.nodes()) write(node);
  }

  void write(const Sizes& sizes) {
    wire_.natural(sizes.slots());
    for (int id = 0; id < sizes.slots(); ++id) write(sizes.find(id));
  }

  void write(const Bytes& bytes) {
    if (!store_) return wire_.text(bytes.text());
    write(bytes.empty() ? std::nullopt : std::optional(store_(bytes)));
  }

  void write(const Tensor& tensor) {
    write(tensor.type());
    write(tensor.shape());
    write(Bytes::of(tensor));
  }

  StoreBlob store_;
  WireWriter wire_;
  ExprWriter exprs_;
};

std::vector<View> without_buffer_numbers(std::vector<View> views) {
  for (View& view : views) view.buffer = 0;
  return views;
}

}  // namespace

std::string write_plan(const Plan& plan, const StoreBlob& store) {
  return ArchiveWriter(store).archive(plan);
}

std::string write_step(const Step& step, const StepOptions& options) {
  return ArchiveWriter({}).archive(step, options);
}

std::string step_key(const Step& step, const StepOptions& options) {
  if (const auto* joint = std::get_if<Joint>(&step.work)) {
    Program nameless = *joint->program;
    for (Step& part : nameless.steps) part.origin = {};
    return digest(ArchiveWriter({}, false).archive(nameless, options));
  }
  return digest(ArchiveWriter({}, false).archive(step.work, step.fragment, without_buffer_numbers(step.inputs),
                                                 without_buffer_numbers(step.outputs), options));
}

}  // namespace ingot
