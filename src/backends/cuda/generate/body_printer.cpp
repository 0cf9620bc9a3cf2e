#include "backends/cuda/generate/body_printer.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "kernel/patterns.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

using Instructions = std::vector<kernel::Instruction>;

bool rounds_all_it_stores(const Instructions& body) {
  return std::ranges::all_of(body, [&](const kernel::Instruction& instruction) {
    const auto* store = std::get_if<kernel::Store>(&instruction.what);
    return store == nullptr || is_short_float(instruction.type) || kernel::as_saturation(body, store->value);
  });
}

// A Store rounds by itself, so it need not wait for a cast to do the same.
Register before_rounding(const Instructions& body, Register r) {
  const auto* cast = kernel::as_apply(body, r, Function::cast);
  const bool rounds = cast != nullptr && is_short_float(body[r].type);
  return rounds && body[cast->arguments[0]].type == DataType::float32 ? cast->arguments[0] : r;
}

bool has_fast_form(const Instructions& body, const kernel::Apply& apply) {
  if (apply.function == Function::div) {
    const double divisor = kernel::as_number(body, apply.arguments[1]).value_or(0);
    return divisor > 0x1p-100 && divisor < 0x1p100;
  }
  return apply.function == Function::exp || apply.function == Function::sigmoid || apply.function == Function::gelu ||
         apply.function == Function::gelu_tanh;
}

}  // namespace

BodyPrinter::BodyPrinter(KernelWriter& writer, const Problem& problem, const Position& position, VectorLanes lanes)
    : writer_(writer),
      kernel_(problem, position, lanes),
      may_approximate_(rounds_all_it_stores(kernel_.body())),
      slots_(kernel_.body().size()) {
  writer.name_index(lane_counter, "Index(lane)");
}

void BodyPrinter::open(const std::string& header) {
  writer_.open(header);
  outer_slots_.push_back(slots_);
}

void BodyPrinter::close() {
  writer_.close();
  slots_ = std::move(outer_slots_.back());
  outer_slots_.pop_back();
}

void BodyPrinter::for_each_item(const Items& items, const std::function<void()>& print) {
  open(fmt::format("EACH(item, {})", items.count));
  items.locate();
  print();
  close();
}

Registers BodyPrinter::missing(const Registers& wanted) const {
  std::vector<bool> is_needed(slots_.size());
  for (const Register r : wanted) is_needed[r] = true;
  Registers found;
  for (Register r = static_cast<Register>(slots_.size()) - 1; r >= 0; --r) {
    if (!is_needed[r] || !slots_[r].text.empty()) continue;
    found.push_back(r);
    for (const Register operand : kernel::operands_of(kernel_.body()[r])) is_needed[operand] = true;
  }
  std::ranges::reverse(found);
  return found;
}

void BodyPrinter::compute(const Registers& wanted) {
  for (const Register r : missing(wanted)) {
    if (!std::holds_alternative<kernel::Store>(kernel_.body()[r].what)) print(r);
  }
}

void BodyPrinter::fetch(const Registers& loads, const Items& items) {
  if (loads.empty()) return;
  for (const Register r : loads) writer_.line("{} r{}[{}];", load_type(r), r, items.count);
  for_each_item(items, [&] {
    for (const Register r : loads) {
      compute(kernel::operands_of(kernel_.body()[r]));
      print_load(r, fmt::format("r{}[item]", r));
    }
  });
  for (const Register r : loads) note_load(r, fmt::format("r{}[item]", r));
}

void BodyPrinter::prefetch(const Registers& loads) {
  for (const Register r : loads) {
    const auto& load = std::get<kernel::Load>(kernel_.body()[r].what);
    const std::string input = writer_.input(load.input, kernel_.body()[r].type);
    if (load.guards.empty())
      writer_.line("prefetch({} + ({}));", input, writer_.hoist(VectorizedKernel::at_first_lane(load.offset)));
  }
}

void BodyPrinter::store(const Registers& stores, const std::string& condition) {
  if (stores.empty()) return;
  compute(stores);
  if (!condition.empty()) open(fmt::format("if ({})", condition));
  for (const Register r : stores) print_store(r);
  if (!condition.empty()) close();
}

void BodyPrinter::provide(Register r, std::string text, bool is_element) {
  slots_[r] = {.text = std::move(text), .is_element = is_element};
}

std::string BodyPrinter::value(Register r) const {
  const DataType type = kernel_.body()[r].type;
  const bool widens = slots_[r].is_element && element_type(type) != register_type(type);
  return widens ? fmt::format("widen({})", slots_[r].text) : slots_[r].text;
}

std::string BodyPrinter::each_lane(bool needed) const {
  return needed && kernel_.width() > 1 ? fmt::format("EACH(lane, {}) ", kernel_.width()) : "";
}

void BodyPrinter::print(Register r) {
  const auto& [what, type] = kernel_.body()[r];
  ensure(!std::holds_alternative<kernel::Fold>(what), "a schedule provides each Fold before it is read");
  const bool is_datum = std::holds_alternative<kernel::Subscript>(what);
  const std::string name = fmt::format("{}{}", is_datum && !kernel_.varies(r) ? 'd' : 'r', r);
  const std::string declared = is_datum ? "Index" : register_type(type);
  if (const auto* literal = std::get_if<kernel::Literal>(&what)) {
    provide(r, literal_text(literal->value, type), false);
    return;
  }
  if (std::holds_alternative<kernel::Load>(what)) {
    writer_.line("{} {};", load_type(r), name);
    print_load(r, name);
    return;
  }
  if (kernel_.varies(r)) writer_.line("{} {}[{}];", declared, name, kernel_.width());
  const std::string text = kernel_.varies(r) ? name + "[lane]" : name;
  print_statement(r, [&] {
    return fmt::format("{}{} = {};", kernel_.varies(r) ? "" : "const " + declared + " ", text, result_text(r));
  });
  provide(r, is_datum ? "i64(" + text + ")" : text, false);
}

// Once, or once a lane with that lane's data and divisions.
void BodyPrinter::print_statement(Register r, const std::function<std::string()>& statement) {
  const kernel::Instruction& instruction = kernel_.body()[r];
  if (!kernel_.varies(r) || std::holds_alternative<kernel::Apply>(instruction.what)) {
    writer_.line("{}{}", each_lane(kernel_.varies(r)), statement());
    return;
  }
  writer_.open(fmt::format("EACH(lane, {})", kernel_.width()));
  for (const Register operand : kernel::operands_of(instruction)) {
    if (std::holds_alternative<kernel::Subscript>(kernel_.body()[operand].what) && kernel_.varies(operand)) {
      writer_.line("const Index d{0} = r{0}[lane];", operand);
    }
  }
  writer_.line("{}", statement());
  writer_.close();
}

std::string BodyPrinter::load_type(Register r) const {
  const std::string element = element_type(kernel_.body()[r].type);
  return kernel_.varies(r) ? fmt::format("Vector<{}, {}>", element, kernel_.width()) : element;
}

void BodyPrinter::note_load(Register r, const std::string& variable) {
  slots_[r] = kernel_.varies(r) ? RegisterText{variable + "[lane]", variable, true} : RegisterText{variable, "", true};
}

void BodyPrinter::print_load(Register r, const std::string& target) {
  const DataType type = kernel_.body()[r].type;
  const auto& load = std::get<kernel::Load>(kernel_.body()[r].what);
  const std::string input = writer_.input(load.input, type);
  note_load(r, target);
  if (kernel_.is_vector(r)) {
    const std::string address =
        fmt::format("{} + ({})", input, writer_.hoist(VectorizedKernel::at_first_lane(load.offset)));
    if (load.guards.empty()) {
      writer_.line("{} = load<{}>({});", target, kernel_.width(), address);
    } else {
      writer_.line("{} = load_if<{}>({}, {});", target, kernel_.width(), all_hold(load.guards), address);
    }
    return;
  }
  print_statement(r, [&] {
    const std::string read = fmt::format("{}[{}]", input, writer_.hoist(load.offset));
    if (load.guards.empty()) return fmt::format("{} = {};", element(r), read);
    return fmt::format("{} = {} ? {} : {}{{}};", element(r), all_hold(load.guards), read, element_type(type));
  });
}

void BodyPrinter::print_store(Register r) {
  const DataType type = kernel_.body()[r].type;
  const auto& store = std::get<kernel::Store>(kernel_.body()[r].what);
  const std::string output = writer_.output(store.output, type);
  const Register unrounded = before_rounding(kernel_.body(), store.value);
  const RegisterText& source = slots_[unrounded];
  const bool is_copy = source.is_element && unrounded == store.value && type != DataType::boolean;
  if (!kernel_.is_vector(r)) {
    const bool narrows = !is_copy && element_type(type) != register_type(type);
    const std::string stored =
        narrows ? fmt::format("narrow<{}>({})", element_type(type), value(unrounded)) : source.text;
    print_statement(r, [&] { return fmt::format("{}[{}] = {};", output, writer_.hoist(store.offset), stored); });
    return;
  }

  const std::string address =
      fmt::format("{} + ({})", output, writer_.hoist(VectorizedKernel::at_first_lane(store.offset)));
  if (is_copy && !source.vector.empty()) {
    writer_.line("store({}, {});", address, source.vector);
    return;
  }
  writer_.line("{} r{}[{}];", register_type(type), r, kernel_.width());
  writer_.line("{}r{}[lane] = {};", each_lane(true), r, value(unrounded));
  writer_.line("store({}, narrow<{}>(r{}));", address, element_type(type), r);
}

std::string BodyPrinter::result_text(Register r) {
  const auto& [what, type] = kernel_.body()[r];
  if (const auto saturation = kernel::as_saturation(kernel_.body(), r)) {
    const Register real = saturation->zero_point == 0 ? saturation->unrounded : saturation->unclamped;
    // A schedule may have provided only a later result.
    if (!slots_[real].text.empty()) return fmt::format("saturate<{}>({})", element_type(type), value(real));
  }
  if (const auto* apply = std::get_if<kernel::Apply>(&what)) return apply_text(*apply, type);
  if (const auto* test = std::get_if<kernel::Test>(&what)) return all_hold(test->conditions);
  if (const auto* compute = std::get_if<kernel::Compute>(&what)) {
    return fmt::format("{}({})", register_type(type), writer_.hoist(compute->value));
  }
  const auto& subscript = std::get<kernel::Subscript>(what);
  const std::string fault_slot = writer_.fault_slot();
  const std::string extent = writer_.hoist(subscript.extent);
  return fmt::format("subscript<Index>({}, {}, {}, {})", value(subscript.value), extent, all_hold(subscript.guards),
                     fault_slot);
}

std::string BodyPrinter::apply_text(const kernel::Apply& apply, DataType type) {
  const std::string arguments = join(apply.arguments, ", ", [&](Register argument) { return value(argument); });
  const Register last = apply.arguments.back();
  if (apply.checks_overflow) return fmt::format("fn::cast<f16>({}.see({}))", writer_.overflow_watch(), arguments);
  if (apply.function == Function::cast) return fmt::format("fn::cast<{}>({})", element_type(type), arguments);
  if (apply.function == Function::bitcast) {
    return fmt::format("fn::bitcast<{}, {}>({})", element_type(type), element_type(kernel_.body()[last].type),
                       arguments);
  }
  const bool is_rough = is_short_float(type) || (type == DataType::float32 && may_approximate_);
  const bool is_fast = is_rough && has_fast_form(kernel_.body(), apply);
  return fmt::format("{}::{}({})", is_fast ? "fast" : "fn", name_of(apply.function), arguments);
}

std::string BodyPrinter::all_hold(const std::vector<Expr>& conditions) {
  if (conditions.empty()) return "true";
  return join(conditions, " && ", [&](const Expr& condition) { return writer_.hoist(condition) + " >= 0"; });
}

}  // namespace ingot::cuda
