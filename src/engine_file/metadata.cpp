#include "engine_file/metadata.h"

#include "base/data_type.h"
#include "metadata_generated.h"

namespace ingot {
namespace {

// Each part is built in a statement of its own: the order of a call's arguments is unspecified, and it shapes the
// bytes.
auto store_options(flatbuffers::FlatBufferBuilder& builder, const BuildOptions& options) {
  std::vector<flatbuffers::Offset<stored::ShapeRange>> shapes;
  for (const auto& [input, range] : options.shapes) {
    const auto name = builder.CreateString(input);
    const auto min = builder.CreateVector(range.min);
    const auto opt = builder.CreateVector(range.opt);
    shapes.push_back(stored::CreateShapeRange(builder, name, min, opt, builder.CreateVector(range.max)));
  }
  std::vector<flatbuffers::Offset<stored::IoType>> io_types;
  for (const auto& [name, type] : options.io_types) {
    io_types.push_back(stored::CreateIoType(builder, builder.CreateString(name), static_cast<int32_t>(type)));
  }
  std::vector<flatbuffers::Offset<flatbuffers::String>> excluded;
  for (const std::string& pattern : options.exclude_tactics) excluded.push_back(builder.CreateString(pattern));
  std::vector<flatbuffers::Offset<flatbuffers::String>> float_layers;
  for (const std::string& pattern : options.float_layers) float_layers.push_back(builder.CreateString(pattern));
  const std::string& cache = options.calibration.cache;
  return stored::CreateOptionsDirect(builder, to_string(options.precision).c_str(), &shapes, &io_types,
                                     options.workspace_limit, &excluded, options.time_limit.value_or(-1),
                                     options.streams, cache.empty() ? nullptr : cache.c_str(),
                                     float_layers.empty() ? nullptr : &float_layers, options.calibration.timing_only,
                                     options.weights == Weights::int4   ? 4
                                     : options.weights == Weights::int8 ? 8
                                                                        : 0);
}

[[noreturn]] void refuse_metadata(std::string_view what) {
  fail(Code::invalid_engine, Remedy{"use a newer release of Ingot, or build the engine again"},
       "its metadata holds {} that this release cannot read", what);
}

Precision stored_precision(const std::string& name) {
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16, Precision::int8, Precision::fp8}) {
    if (to_string(precision) == name) return precision;
  }
  refuse_metadata("a precision");
}

Shape stored_shape(const flatbuffers::Vector<int64_t>& sizes) {
  // The verifier does not check that elements are aligned.
  Shape shape(sizes.size());
  if (!shape.empty()) std::memcpy(shape.data(), sizes.Data(), shape.size() * sizeof(int64_t));
  return shape;
}

BuildOptions stored_options(const stored::Options& from) {
  BuildOptions options{.precision = stored_precision(from.precision()->str()),
                       .workspace_limit = from.workspace_limit(),
                       .streams = from.streams()};
  for (const stored::ShapeRange* range : *from.shapes()) {
    options.shapes[range->input()->str()] = {stored_shape(*range->min()), stored_shape(*range->opt()),
                                             stored_shape(*range->max())};
  }
  for (const stored::IoType* entry : *from.io_types()) {
    const std::optional<DataType> type = data_type_from_onnx(entry->onnx_type());
    if (!type) refuse_metadata("a data type");
    options.io_types[entry->name()->str()] = *type;
  }
  for (const flatbuffers::String* pattern : *from.exclude_tactics()) options.exclude_tactics.push_back(pattern->str());
  if (from.time_limit() >= 0) options.time_limit = from.time_limit();
  if (from.calibration() != nullptr) options.calibration.cache = from.calibration()->str();
  options.calibration.timing_only = from.timing_only();
  if (const int bits = from.weight_bits(); bits != 0) {
    if (bits != 4 && bits != 8) refuse_metadata("a type of weights");
    options.weights = bits == 4 ? Weights::int4 : Weights::int8;
  }
  if (from.float_layers() != nullptr) {
    for (const flatbuffers::String* pattern : *from.float_layers()) options.float_layers.push_back(pattern->str());
  }
  return options;
}

Target stored_target(const stored::Target& from) {
  const std::string device = from.device()->str();
  if (device != "cpu" && device != "cuda") refuse_metadata("a device");
  return {Device::parse(device).kind, from.name()->str(),     from.libraries()->str(),
          from.architecture(),        from.multiprocessors(), from.shared_bytes()};
}

}  // namespace

std::string write_metadata(const EngineImage& image, const std::vector<Extent>& extents) {
  flatbuffers::FlatBufferBuilder builder;
  const auto options = store_options(builder, image.options);
  const Target& from = image.target;
  const auto target =
      stored::CreateTargetDirect(builder, from.kind == Device::Kind::cpu ? "cpu" : "cuda", from.name.c_str(),
                                 from.libraries.c_str(), from.architecture, from.multiprocessors, from.shared_bytes);
  std::vector<stored::Extent> places;
  for (const Extent& extent : extents) places.emplace_back(extent.offset, extent.size, extent.checksum);
  std::vector<flatbuffers::Offset<stored::PluginName>> plugins;
  for (const PluginName& plugin : image.plugins) {
    const auto domain = builder.CreateString(plugin.domain);
    plugins.push_back(stored::CreatePluginName(builder, domain, builder.CreateString(plugin.name), plugin.version));
  }
  builder.Finish(stored::CreateMetadataDirect(builder, options, target, image.plan_version, &places,
                                              plugins.empty() ? nullptr : &plugins));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

std::vector<Extent> read_metadata(const Bytes& bytes, EngineImage& image) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) refuse_metadata("a size");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!stored::VerifyMetadataBuffer(verifier)) refuse_metadata("a structure");
  const stored::Metadata& metadata = *stored::GetMetadata(bytes.data());
  image.options = stored_options(*metadata.options());
  image.target = stored_target(*metadata.target());
  image.plan_version = metadata.plan_version();
  if (metadata.plugins() != nullptr) {
    for (const stored::PluginName* plugin : *metadata.plugins()) {
      image.plugins.push_back({plugin->domain()->str(), plugin->name()->str(), plugin->version()});
    }
  }
  static_assert(sizeof(Extent) == sizeof(stored::Extent));
  std::vector<Extent> extents(metadata.extents()->size());
  if (!extents.empty()) std::memcpy(extents.data(), metadata.extents()->Data(), extents.size() * sizeof(Extent));
  return extents;
}

}  // namespace ingot
