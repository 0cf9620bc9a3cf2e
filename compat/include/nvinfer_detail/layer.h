#pragma once

#include <type_traits>

#include "../NvInferRuntime.h"

// Tensors, and what all layers share. A layer is a record of named settings, and its class only gives them types.

namespace nvinfer1 {

enum class LayerType : int32_t {
  kOTHER = -1,  ///< A parsed node that is no single layer of TensorRT's.
  kCONVOLUTION,
  kCAST,
  kACTIVATION,
  kPOOLING,
  kLRN,
  kSCALE,
  kSOFTMAX,
  kDECONVOLUTION,
  kCONCATENATION,
  kELEMENTWISE,
  kPLUGIN,
  kUNARY,
  kPADDING,
  kSHUFFLE,
  kREDUCE,
  kTOPK,
  kGATHER,
  kMATRIX_MULTIPLY,
  kRAGGED_SOFTMAX,
  kCONSTANT,
  kIDENTITY,
  kPLUGIN_V2,
  kSLICE,
  kSHAPE,
  kPARAMETRIC_RELU,
  kRESIZE,
  kTRIP_LIMIT,
  kRECURRENCE,
  kITERATOR,
  kLOOP_OUTPUT,
  kSELECT,
  kFILL,
  kQUANTIZE,
  kDEQUANTIZE,
  kCONDITION,
  kCONDITIONAL_INPUT,
  kCONDITIONAL_OUTPUT,
  kSCATTER,
  kEINSUM,
  kASSERTION,
  kONE_HOT,
  kNON_ZERO,
  kGRID_SAMPLE,
  kNMS,
  kREVERSE_SEQUENCE,
  kNORMALIZATION,
  kPLUGIN_V3,
  kSQUEEZE,
  kUNSQUEEZE,
  kCUMULATIVE,
  kDYNAMIC_QUANTIZE,
  kATTENTION_OUTPUT = 52,
  kROTARY_EMBEDDING,
  kKVCACHE_UPDATE,
  kMOE,
#if INGOT_UNTIL(8)
  kRNN_V2 = 62,
  kFULLY_CONNECTED = 63,
#endif
};

/// Its network owns it.
class ITensor {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  /// A mistake in a layer before it is logged with that layer's name.
  Dims getDimensions() const noexcept { return detail::narrow(dimensions()); }
  /// Of an input. The build fails if a parsed model's nodes do not fit them.
  virtual void setDimensions(const Dims64& dims) noexcept = 0;
  /// Of an input. Equal names mean equal sizes.
  virtual void setDimensionName(int32_t axis, const char* name) noexcept = 0;
  virtual const char* getDimensionName(int32_t axis) const noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual void setType(DataType type) noexcept = 0;
  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  /// Whether a shape is computed from its values.
  virtual bool isShapeTensor() const noexcept = 0;
  /// An input or an output takes kLINEAR if it may, and otherwise kHWC or kDHWC.
  virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
  virtual TensorFormats getAllowedFormats() const noexcept = 0;
  /// The build fails for kHOST on any input or output but a shape tensor.
  virtual void setLocation(TensorLocation location) noexcept = 0;
  virtual TensorLocation getLocation() const noexcept = 0;

  virtual bool setDynamicRange(float min, float max) noexcept = 0;
  virtual bool dynamicRangeIsSet() const noexcept = 0;
  virtual void resetDynamicRange() noexcept = 0;
  virtual float getDynamicRangeMin() const noexcept = 0;
  virtual float getDynamicRangeMax() const noexcept = 0;

  bool isExecutionTensor() const noexcept { return true; }

 protected:
  ~ITensor() = default;
  virtual Dims64 dimensions() const noexcept = 0;
};

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

class ILayer;

namespace detail {

/// The setting's name decides which member counts. A list of floats is held as weights.
struct Setting {
  int64_t integer;
  double real;
  Dims64 dims;
  Weights weights;
  const char* text;
};

template <typename T, typename = void>
struct Packing {  // Integers, booleans and enumerations.
  static void put(Setting& setting, T value) { setting.integer = static_cast<int64_t>(value); }
  static T take(const Setting& setting) { return static_cast<T>(setting.integer); }
};

template <typename T>
struct Packing<T, typename std::enable_if<std::is_floating_point<T>::value>::type> {
  static void put(Setting& setting, T value) { setting.real = value; }
  static T take(const Setting& setting) { return static_cast<T>(setting.real); }
};

template <typename T>
struct Packing<T, typename std::enable_if<std::is_base_of<Dims, T>::value>::type> {
  static void put(Setting& setting, const Dims& value) { setting.dims = value; }
  static T take(const Setting& setting) {
    T value = T();
    static_cast<Dims&>(value) = narrow(setting.dims);
    return value;
  }
};

template <>
struct Packing<Permutation> {
  static void put(Setting& setting, const Permutation& value) {
    setting.dims.nbDims = Dims::MAX_DIMS;
    for (int32_t axis = 0; axis < Dims::MAX_DIMS; ++axis) setting.dims.d[axis] = value.order[axis];
  }
  static Permutation take(const Setting& setting) {
    Permutation value = {{0, 1, 2, 3, 4, 5, 6, 7}};
    for (int32_t at = 0; at < setting.dims.nbDims; ++at) value.order[at] = static_cast<int32_t>(setting.dims.d[at]);
    return value;
  }
};

template <>
struct Packing<Weights> {
  static void put(Setting& setting, const Weights& value) { setting.weights = value; }
  static Weights take(const Setting& setting) { return setting.weights; }
};

template <>
struct Packing<const char*> {
  static void put(Setting& setting, const char* value) { setting.text = value; }
  static const char* take(const Setting& setting) { return setting.text; }
};

/// A loop or a conditional.
class Scope {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual ILayer* addBoundary(LayerType type, ITensor* first, ITensor* second) noexcept = 0;

 protected:
  ~Scope() = default;
};

class LayerRecord {
 public:
  virtual LayerType kind() const noexcept = 0;
  /// A setting that is refused also fails the build.
  virtual bool set(const char* key, const Setting& setting) noexcept = 0;
  virtual Setting get(const char* key) const noexcept = 0;
  virtual bool has(const char* key) const noexcept = 0;
  virtual int32_t inputCount() const noexcept = 0;
  virtual int32_t outputCount() const noexcept = 0;
  virtual ITensor* input(int32_t index) const noexcept = 0;
  virtual ITensor* output(int32_t index) const noexcept = 0;
  virtual bool setInput(int32_t index, ITensor* tensor) noexcept = 0;
  /// The type that is asked of an output, or for -1 of the computation. Null and false stand for none.
  virtual void askType(int32_t index, const DataType* type) noexcept = 0;
  virtual bool askedType(int32_t index, DataType* type) const noexcept = 0;
  virtual Scope* boundaryOf() const noexcept = 0;
  virtual void* pluginObject() const noexcept = 0;

 protected:
  ~LayerRecord() = default;
};

}  // namespace detail

/// Declares `setName` and `getName`, say, for the setting `key`.
#define INGOT_SETTING(Type, Name, key)         \
  bool set##Name(Type const& value) noexcept { \
    return assign<Type>(key, value);           \
  }                                            \
  Type get##Name() const noexcept {            \
    return fetch<Type>(key);                   \
  }

/// Its network owns it. A parsed layer has only some of its class's settings, and those cannot be changed.
class ILayer {
 public:
  LayerType getType() const noexcept { return record_->kind(); }
  INGOT_SETTING(const char*, Name, "name")
  INGOT_SETTING(const char*, Metadata, "metadata")

  int32_t getNbInputs() const noexcept { return record_->inputCount(); }
  int32_t getNbOutputs() const noexcept { return record_->outputCount(); }
  ITensor* getInput(int32_t index) const noexcept { return record_->input(index); }
  ITensor* getOutput(int32_t index) const noexcept { return record_->output(index); }
  bool setInput(int32_t index, ITensor& tensor) noexcept { return record_->setInput(index, &tensor); }

  DataType getOutputType(int32_t index) const noexcept {
    DataType type = DataType::kFLOAT;
    return record_->askedType(index, &type) || getOutput(index) == nullptr ? type : getOutput(index)->getType();
  }
#if INGOT_UNTIL(10)
  // These count where the builder's flags enable constraints. An output type also makes an identity layer a cast.
  void setPrecision(DataType type) noexcept { record_->askType(-1, &type); }
  void resetPrecision() noexcept { record_->askType(-1, nullptr); }
  bool precisionIsSet() const noexcept { return record_->askedType(-1, nullptr); }
  DataType getPrecision() const noexcept {
    DataType type = DataType::kFLOAT;
    record_->askedType(-1, &type);
    return type;
  }
  void setOutputType(int32_t index, DataType type) noexcept { record_->askType(index, &type); }
  void resetOutputType(int32_t index) noexcept { record_->askType(index, nullptr); }
  bool outputTypeIsSet(int32_t index) const noexcept { return record_->askedType(index, nullptr); }
#endif

  ILayer() = default;
  ILayer(const ILayer&) = delete;
  ILayer& operator=(const ILayer&) = delete;

 protected:
  friend struct detail::Access;
  virtual ~ILayer() = default;

  template <typename T>
  bool assign(const char* key, const T& value) noexcept {
    detail::Setting setting = detail::Setting();
    detail::Packing<T>::put(setting, value);
    return record_->set(key, setting);
  }
  template <typename T>
  T fetch(const char* key) const noexcept {
    return detail::Packing<T>::take(record_->get(key));
  }

  detail::LayerRecord* record_ = nullptr;
};

}  // namespace nvinfer1
