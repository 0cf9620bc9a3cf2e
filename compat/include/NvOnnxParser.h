#pragma once

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

namespace nvonnxparser {

enum class ErrorCode : int {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE,
};

/// Its parser owns it, until `clearErrors`.
class IParserError {
 public:
  virtual ErrorCode code() const noexcept = 0;
  /// The place, the cause and the remedy. The other methods add nothing.
  virtual const char* desc() const noexcept = 0;

  const char* file() const noexcept { return ""; }
  const char* func() const noexcept { return ""; }
  int line() const noexcept { return 0; }
  int node() const noexcept { return -1; }

 protected:
  ~IParserError() = default;
};

/// Reads a model into a network. Its operators are checked by the build, when shapes and plugins are known.
class IParser : public nvinfer1::detail::Owned {
 public:
  /// The bytes are copied. `path` only says where the model's external data lies: in that file's folder.
  virtual bool parse(const void* model, std::size_t size, const char* path = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* path, int verbosity) noexcept = 0;

  virtual int getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
};

TENSORRTAPI IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser
