#include "integrations/triton/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "integrations/triton/conversions.h"

namespace ingot::triton {
namespace {

using Json = nlohmann::json;
using OwnedMessage = std::unique_ptr<Message, Status* (*)(Message*)>;

Json parse(Message* message) {
  const char* text = nullptr;
  size_t size = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return Json::parse(text, text + size);
}

/// Null where there is none, which counts as an empty list too.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const Json* find_named(const Json& tensors, const std::string& name) {
  for (const Json& tensor : tensors) {
    if (tensor.at("name") == name) return &tensor;
  }
  return nullptr;
}

Shape sizes_of(const TensorInfo& tensor) {
  Shape sizes;
  for (const Dimension& dimension : tensor.shape) sizes.push_back(dimension.size);
  return sizes;
}

/// As the back end sees the tensor: after any reshape, and with the batch axis.
Shape configured_sizes(const Json& tensor, bool has_batch) {
  const Json& dims = tensor.contains("reshape") ? member(tensor["reshape"], "shape") : member(tensor, "dims");
  Shape sizes(has_batch ? 1 : 0, -1);
  for (const Json& size : dims) sizes.push_back(size);
  return sizes;
}

Json describe(const TensorInfo& tensor, bool has_batch) {
  Shape dims = sizes_of(tensor);
  if (has_batch && !dims.empty()) dims.erase(dims.begin());
  Json item = {
      {"name", tensor.name}, {"data_type", triton_type(tensor).name}, {"dims", dims.empty() ? Shape{1} : dims}};
  // Triton has no scalars.
  if (dims.empty() && has_batch) item["reshape"]["shape"] = Json::array();
  return item;
}

void add_missing(Json& listed, const std::vector<TensorInfo>& tensors, bool has_batch, bool adds_tensors) {
  for (const TensorInfo& tensor : tensors) {
    if (adds_tensors && !find_named(listed, tensor.name)) listed.push_back({{"name", tensor.name}});
    for (Json& item : listed) {
      if (item["name"] != tensor.name) continue;
      const Json whole = describe(tensor, has_batch);
      if (item.value("data_type", "TYPE_INVALID") == "TYPE_INVALID") item["data_type"] = whole["data_type"];
      if (!member(item, "dims").empty()) continue;
      item["dims"] = whole["dims"];
      if (whole.contains("reshape")) item["reshape"] = whole["reshape"];
    }
  }
}

void check_tensor(const Json& item, const TensorInfo& tensor, bool has_batch) {
  const Remedy remedy{"correct the configuration, or leave the tensor out of it"};
  if (item.at("data_type") != triton_type(tensor).name) {
    fail(Code::invalid_argument, remedy, "it is {} in the model, but {} in the configuration", triton_type(tensor).name,
         item.at("data_type").get<std::string>());
  }
  if (item.value("is_shape_tensor", false) || item.value("optional", false)) {
    fail(Code::unsupported, remedy, "shape tensors and optional inputs are not supported");
  }
  const Shape own = tensor.shape.empty() && !has_batch ? Shape{1} : sizes_of(tensor);
  const Shape configured = configured_sizes(item, has_batch);
  if (std::ranges::equal(own, configured, [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; })) return;
  fail(Code::invalid_argument, remedy, "its shape is {} in the model, but {} in the configuration{}", Json(own).dump(),
       Json(configured).dump(), has_batch ? ", where max_batch_size adds the first axis" : "");
}

void check_tensors(const Json& listed, const std::vector<TensorInfo>& tensors, const char* role, bool has_batch) {
  for (const Json& item : listed) {
    const std::string name = item.at("name");
    const auto tensor = std::ranges::find(tensors, name, &TensorInfo::name);
    if (tensor == tensors.end()) {
      fail(Code::invalid_argument, "the model has no {} {}; it has {}", role, quote(name),
           join(tensors, ", ", [](const TensorInfo& each) { return quote(each.name); }));
    }
    at_place(fmt::format("{} {}", role, quote(name)), [&] { check_tensor(item, *tensor, has_batch); });
  }
}

/// The most rows that the engine takes, if it has a limit.
std::optional<int64_t> most_rows(const Engine& engine) {
  std::optional<int64_t> most;
  for (const auto& [name, range] : engine.shape_ranges()) {
    if (!range.max.empty()) most = std::min(most.value_or(range.max[0]), range.max[0]);
  }
  return most;
}

}  // namespace

Config::Config(ModelHandle* model) : model_(model) {
  Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, config_version, &message));
  json_ = std::make_unique<Json>(parse(OwnedMessage(message, TRITONSERVER_MessageDelete).get()));
  const auto refuse = [](const char* key) { fail(Code::unsupported, "the Ingot back end does not support {}", key); };
  if (json_->contains("sequence_batching")) refuse("sequence_batching");
  for (const char* key : {"batch_input", "batch_output", "cc_model_filenames"}) {
    if (!member(*json_, key).empty()) refuse(key);
  }
}

Config::~Config() = default;

std::string Config::file_name() const {
  return json_->value("default_model_filename", "");
}

std::map<std::string, std::string> Config::parameters() const {
  std::map<std::string, std::string> texts;
  for (const auto& entry : member(*json_, "parameters").items()) {
    // Those in capitals are Triton's own.
    if (!entry.key().starts_with("TRITON_")) texts[entry.key()] = entry.value().value("string_value", "");
  }
  return texts;
}

int64_t Config::max_batch() const {
  return json_->value("max_batch_size", 0);
}

std::optional<Device> Config::first_device() const {
  const Json& group = json_->at("instance_group").at(0);
  if (group.at("kind") == "KIND_GPU") return Device::cuda(group.at("gpus").at(0));
  return group.at("kind") == "KIND_CPU" ? std::optional(Device::cpu()) : std::nullopt;
}

int Config::instances_per_device() const {
  std::map<int, int> counts;
  int most = 1;
  for (const Json& group : json_->at("instance_group")) {
    const Json& gpus = member(group, "gpus");
    for (const Json& gpu : gpus.empty() ? Json::array({-1}) : gpus) {
      most = std::max(most, counts[gpu] += group.value("count", 1));
    }
  }
  return most;
}

std::map<std::string, ShapeRange> Config::shape_ranges(const std::vector<TensorInfo>& inputs) const {
  int64_t usual = 0;
  for (const Json& size : member(member(*json_, "dynamic_batching"), "preferred_batch_size")) {
    usual = std::max<int64_t>(usual, size);
  }
  std::map<std::string, ShapeRange> ranges;
  for (const TensorInfo& input : inputs) {
    Shape shape = sizes_of(input);
    if (max_batch() == 0 || shape.empty() || shape[0] >= 0) return {};
    if (const Json* item = find_named(member(*json_, "input"), input.name)) {
      const Shape configured = configured_sizes(*item, true);
      for (size_t axis = 0; configured.size() == shape.size() && axis < shape.size(); ++axis) {
        if (shape[axis] < 0) shape[axis] = configured[axis];
      }
    }
    if (std::ranges::count(shape, -1) > 1) return {};
    ShapeRange& range = ranges[input.name] = ShapeRange::fixed(shape);
    range.min[0] = 1;
    range.opt[0] = usual > 0 ? std::min(usual, max_batch()) : max_batch();
    range.max[0] = max_batch();
  }
  return ranges;
}

int64_t Config::default_max_batch() const {
  BackendHandle* backend = nullptr;
  Message* message = nullptr;
  check(TRITONBACKEND_ModelBackend(model_, &backend));
  check(TRITONBACKEND_BackendConfig(backend, &message));
  return std::stoll(parse(message).value("/cmdline/default-max-batch-size"_json_pointer, "4"));
}

void Config::complete_from(const Engine& engine, bool may_batch) {
  bool is_wanted = false;
  check(TRITONBACKEND_ModelAutoCompleteConfig(model_, &is_wanted));
  if (!is_wanted) return;
  Json& config = *json_;
  const auto has_dims = [](const Json& item) { return !member(item, "dims").empty(); };
  // Stated dims with no max_batch_size include the first axis.
  const bool states_dims =
      std::ranges::any_of(config["input"], has_dims) || std::ranges::any_of(config["output"], has_dims);
  if (max_batch() == 0 && may_batch && !states_dims) {
    config["max_batch_size"] = most_rows(engine).value_or(default_max_batch());
  }
  if (max_batch() > 1 && may_batch && !config.contains("dynamic_batching")) config["dynamic_batching"] = Json::object();
  add_missing(config["input"], engine.inputs(), max_batch() > 0, true);
  add_missing(config["output"], engine.outputs(), max_batch() > 0, config["output"].empty());

  const std::string text = config.dump();
  Message* message = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  check(TRITONBACKEND_ModelSetConfig(model_, config_version, OwnedMessage(message, TRITONSERVER_MessageDelete).get()),
        Code::invalid_argument);
}

void Config::check_against(const Engine& engine) const {
  check_tensors(member(*json_, "input"), engine.inputs(), "input", max_batch() > 0);
  check_tensors(member(*json_, "output"), engine.outputs(), "output", max_batch() > 0);
  for (const TensorInfo& input : engine.inputs()) {
    if (find_named(member(*json_, "input"), input.name)) continue;
    fail(Code::invalid_argument, Remedy{"add it"}, "the configuration lacks the input {}", quote(input.name));
  }
  if (const std::optional<int64_t> most = most_rows(engine); most && *most < max_batch()) {
    fail(Code::invalid_argument, Remedy{"lower it, or build the engine for larger batches"},
         "max_batch_size is {}, but the engine takes at most {} rows", max_batch(), *most);
  }
}

}  // namespace ingot::triton
