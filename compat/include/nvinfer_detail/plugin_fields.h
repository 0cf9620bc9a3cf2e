#pragma once

#include "../NvInferRuntimeBase.h"

// What creators of every kind share.

namespace nvinfer1 {

enum class PluginFieldType : int32_t {
  kFLOAT16,
  kFLOAT32,
  kFLOAT64,
  kINT8,
  kINT16,
  kINT32,
  kCHAR,
  kDIMS,
  kUNKNOWN,
  kBF16,
  kINT64,
  kFP8,
};

class PluginField {
 public:
  PluginField(const AsciiChar* fieldName = nullptr, const void* fieldData = nullptr,
              PluginFieldType fieldType = PluginFieldType::kUNKNOWN, int32_t fieldLength = 0) noexcept
      : name(fieldName), data(fieldData), type(fieldType), length(fieldLength) {}

  const AsciiChar* name;
  const void* data;
  PluginFieldType type;
  int32_t length;  ///< In elements.
};

struct PluginFieldCollection {
  int32_t nbFields;
  const PluginField* fields;
};

class IVersionedInterface {
 public:
  virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
  virtual ~IVersionedInterface() = default;
};

/// The registry forgets one that is destroyed.
class IPluginCreatorInterface : public IVersionedInterface, public detail::Lent {};

}  // namespace nvinfer1
