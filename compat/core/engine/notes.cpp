#include "compat/core/engine/notes.h"

#include <charconv>

#include "base/text.h"

// Released engines hold this form: one entry of the metadata, with records of fields. A reader skips those that it
// does not know.

namespace ingot::compat {
namespace {

constexpr const char* notes_key = "ingot.tensorrt";
constexpr char record_end = '\x1e', field_end = '\x1f';

int number_in(const std::string& text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

void Notes::write_to(onnx::Model& model) const {
  std::string& text = model.metadata[notes_key] = {};
  const auto record = [&](std::vector<std::string> fields) {
    for (std::string& field : fields) std::erase_if(field, [](char c) { return c == record_end || c == field_end; });
    text += join(fields, {&field_end, 1}) + record_end;
  };
  const auto number = [](auto value) { return std::to_string(static_cast<int>(value)); };
  record({"network", name, number(max_batch)});
  for (const auto& [tensor, format] : formats) record({"format", tensor, number(format)});
  for (const auto& [tensor, own] : shape_tensors) record({"shape", tensor, number(own.type), number(own.is_scalar)});
  for (const WeightsEntry& own : weights) record({"weights", own.layer, number(own.role), own.name, own.initializer});
}

Notes Notes::read_from(const onnx::Model& model) {
  Notes notes;
  const auto found = model.metadata.find(notes_key);
  if (found == model.metadata.end()) {
    for (const onnx::Initializer& own : model.graph.initializers) {
      notes.weights.push_back({.name = own.name, .initializer = own.name});
    }
    return notes;
  }
  for (const std::string& record : split(found->second, record_end)) {
    std::vector<std::string> fields = split(record, field_end);
    fields.resize(5);
    const int number = number_in(fields[2]);
    if (fields[0] == "network") std::tie(notes.name, notes.max_batch) = std::pair(fields[1], number);
    if (fields[0] == "format") notes.formats[fields[1]] = static_cast<nv::TensorFormat>(number);
    if (fields[0] == "shape") notes.shape_tensors[fields[1]] = {static_cast<DataType>(number), fields[3] == "1"};
    if (fields[0] == "weights") {
      notes.weights.push_back({fields[1], static_cast<nv::WeightsRole>(number), fields[3], fields[4]});
    }
  }
  return notes;
}

}  // namespace ingot::compat
