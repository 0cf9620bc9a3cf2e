#include <algorithm>

#include "base/data_type.h"
#include "base/overloaded.h"
#include "base/shape.h"
#include "kernel/walk.h"
#include "plan/archive/archive.h"
#include "plan/archive/exprs.h"
#include "plan/archive/fields.h"
#include "plan/fragments.h"

namespace ingot {
namespace {

constexpr int max_program_nesting = 128;

constexpr auto last_member(Device::Kind) {
  return Device::Kind::cuda;
}
constexpr auto last_member(Buffer::Role) {
  return Buffer::Role::temporary;
}
constexpr auto last_member(RejectedTactic::Reason) {
  return RejectedTactic::Reason::untimed;
}
constexpr auto last_member(Function) {
  return Function::bitcast;
}
constexpr auto last_member(Reduction) {
  return Reduction::max;
}
constexpr auto last_member(Activation::Kind) {
  return Activation::Kind::gelu_tanh;
}
constexpr auto last_member(op::Recurrent::Cell) {
  return op::Recurrent::Cell::lstm;
}
constexpr auto last_member(Epilogue::Residual) {
  return Epilogue::Residual::after_activation;
}

void expect_within(int64_t index, size_t count) {
  expect_sound(index >= 0 && index < static_cast<int64_t>(count), "it refers to a part that it lacks");
}

void check_references(const kernel::Kernel& kernel, const Step& step) {
  const size_t inputs = step.inputs.size() + (has_tail(step) ? 1 : 0);
  for (size_t index = 0; index < kernel.body.size(); ++index) {
    const kernel::Instruction& instruction = kernel.body[index];
    for (const kernel::Register operand : kernel::operands_of(instruction)) expect_within(operand, index);
    kernel::for_each_expression(instruction, [&](const Expr& e) {
      for_each_variable(e, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::index) expect_within(atom.id, kernel.rows.size() + kernel.columns.size());
      });
    });
    const Overloaded check = {
        [&](const kernel::Load& load) { expect_within(load.input, inputs); },
        [&](const kernel::Store& store) { expect_within(store.output, step.outputs.size()); },
        [&](const kernel::Apply& apply) {
          expect_sound(std::ssize(apply.arguments) == arity_of(apply.function), "a function lacks its arguments");
        },
        [](const auto&) {},
    };
    std::visit(check, instruction.what);
  }
}

void check_references(const View& view) {
  expect_sound(view.shape.size() == view.strides.size(), "a view lacks strides");
}

void check_references(const Step& step) {
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) check_references(*kernel, step);
  if (step.fragment) check_references(*step.fragment, step);
  if (const auto* joint = std::get_if<Joint>(&step.work)) {
    const Program& parts = *joint->program;
    expect_sound(parts.steps.size() > 1 && parts.buffers.size() == step.inputs.size() + step.outputs.size(),
                 "a joint step does not match its parts");
  }
  for (const Expr& size : step.defines) {
    expect_sound(size.as_atom() != nullptr && size.as_atom()->kind == Atom::Kind::size, "a step defines no size");
  }
}

void check_references(const Buffer& buffer) {
  if (buffer.role != Buffer::Role::constant) return;
  expect_sound(
      buffer.constant.type() == buffer.type.element && product(buffer.type.shape) == buffer.constant.element_count(),
      "a constant does not fill its buffer");
}

void check_references(const Program& program) {
  for (const int buffer : program.inputs) expect_within(buffer, program.buffers.size());
  for (const int buffer : program.outputs) expect_within(buffer, program.buffers.size());
  for (const Step& step : program.steps) {
    for (const View& view : step.inputs) expect_within(view.buffer, program.buffers.size());
    for (const View& view : step.outputs) expect_within(view.buffer, program.buffers.size());
  }
}

class ArchiveReader {
 public:
  ArchiveReader(std::string_view archive, FetchBlob fetch) : wire_(archive), exprs_(wire_), fetch_(std::move(fetch)) {}

  template <typename... Parts>
  void read_whole(Parts&... parts) {
    try {
      expect_sound(wire_.natural() == plan_version, "it is of another version");
      (read(parts), ...);
      wire_.expect_end();
    } catch (const Error& error) {
      // The constructors of expressions and tensors throw other error codes for invalid arguments.
      expect_sound(error.code() == Code::invalid_engine, error.cause());
      throw;
    }
  }

 private:
  template <typename T>
  void read(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(wire_.real());
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(wire_.natural_below(static_cast<uint64_t>(last_member(value)) + 1));
    } else if constexpr (std::is_unsigned_v<T>) {
      value = static_cast<T>(wire_.natural());
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(wire_.integer());
    } else {
      for_each_member(value, [&](auto&... members) { (this->read(members), ...); });
      if constexpr (requires { check_references(value); }) check_references(value);
    }
  }

  // The list grows as it is read, so that a corrupt length cannot claim much memory.
  template <typename T>
  void read(std::vector<T>& items) {
    for (size_t left = wire_.count(); left > 0; --left) read(items.emplace_back());
  }

  template <typename T>
  void read(std::optional<T>& value) {
    if (next<bool>()) read(value.emplace());
  }

  template <typename... Kinds>
  void read(std::variant<Kinds...>& value) {
    const uint64_t wanted = wire_.natural_below(sizeof...(Kinds));
    uint64_t index = 0;
    ((index++ == wanted ? read(value.template emplace<Kinds>()) : void()), ...);
  }

  template <typename T>
  T next() {
    T value = {};
    read(value);
    return value;
  }

  void read(std::string& text) { text = wire_.text(); }
  void read(Expr& e) { e = exprs_.read(); }
  void read(Scalar& scalar) { scalar = next<bool>() ? Scalar(wire_.real()) : Scalar(wire_.integer()); }
  void read(Origin& origin) { origin = Origin(next<std::vector<std::string>>()); }

  void read(DataType& type) {
    const std::optional<DataType> known = data_type_from_onnx(static_cast<int64_t>(wire_.natural()));
    expect_sound(known.has_value(), "it has an unknown element type");
    type = *known;
  }

  void read(std::shared_ptr<Program>& program) {
    expect_sound(++nesting_ <= max_program_nesting, "its programs are nested too deeply");
    program = std::make_shared<Program>(next<Program>());
    --nesting_;
  }

  void read(Sizes& sizes) {
    const auto values = next<std::vector<std::optional<int64_t>>>();
    for (int id = 0; id < std::ssize(values); ++id) {
      sizes.set(id, values[id].value_or(0));
      if (!values[id]) sizes.unset(id);
    }
  }

  void read(Bytes& bytes) {
    if (!fetch_) {
      bytes = Bytes::copy_of(wire_.text());
    } else if (const auto number = next<std::optional<uint64_t>>()) {
      bytes = fetch_(*number);
    }
  }

  void read(Tensor& tensor) {
    const auto type = next<DataType>();
    const auto shape = next<Shape>();
    const auto bytes = next<Bytes>();
    expect_sound(byte_count(type, shape) == bytes.size(), "a constant has the wrong size");
    tensor = bytes.to_tensor(type, shape);
  }

  WireReader wire_;
  ExprReader exprs_;
  FetchBlob fetch_;
  int nesting_ = 0;
};

}  // namespace

Plan read_plan(std::string_view archive, const FetchBlob& fetch) {
  Plan plan;
  ArchiveReader(archive, fetch).read_whole(plan);
  return plan;
}

LoneStep read_step(std::string_view archive) {
  LoneStep lone;
  ArchiveReader(archive, {}).read_whole(lone.step, lone.options);
  return lone;
}

}  // namespace ingot
