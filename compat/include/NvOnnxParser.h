#pragma once

#include <utility>
#include <vector>

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

/// The positions of consecutive nodes, and whether they are supported.
using SubGraph_t = std::pair<std::vector<std::size_t>, bool>;
using SubGraphCollection_t = std::vector<SubGraph_t>;

namespace nvonnxparser {

/// The one flag asks for what Ingot always does.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
using OnnxParserFlags = uint32_t;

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
  /// The place, the cause and the remedy.
  virtual const char* desc() const noexcept = 0;
  /// -1 and empty, unless one node is at fault.
  virtual int node() const noexcept = 0;
  virtual const char* nodeName() const noexcept = 0;
  virtual const char* nodeOperator() const noexcept = 0;

  const char* file() const noexcept { return ""; }
  const char* func() const noexcept { return ""; }
  int line() const noexcept { return 0; }

 protected:
  ~IParserError() = default;
};

/// Reads a model into a network. Each node that neither Ingot nor a plugin in the registry can run is an error.
class IParser : public nvinfer1::detail::Owned {
 public:
  /// The bytes are copied. `path` only says where the model's external data lies: in that file's folder.
  virtual bool parse(const void* model, std::size_t size, const char* path = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* path, int verbosity) noexcept = 0;
  virtual bool supportsOperator(const char* opType) const noexcept = 0;

  /// Parses the model, and divides its nodes into runs that are supported and runs that are not.
  bool supportsModelV2(const void* model, std::size_t size, const char* path = nullptr) noexcept {
    return parse(model, size, path);
  }
  virtual int64_t getNbSubgraphs() noexcept = 0;
  virtual bool isSubgraphSupported(int64_t index) noexcept = 0;
  virtual int64_t* getSubgraphNodes(int64_t index, int64_t& count) noexcept = 0;
  bool supportsModel(const void* model, std::size_t size, SubGraphCollection_t& subgraphs, const char* path = nullptr) {
    const bool is_supported = parse(model, size, path);
    for (int64_t index = 0, count = 0; index < getNbSubgraphs(); ++index) {
      const int64_t* nodes = getSubgraphNodes(index, count);
      subgraphs.emplace_back(std::vector<std::size_t>(nodes, nodes + count), isSubgraphSupported(index));
    }
    return is_supported;
  }

  virtual int getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;

  void setFlags(OnnxParserFlags flags) noexcept { flags_ = flags; }
  OnnxParserFlags getFlags() const noexcept { return flags_; }
  void setFlag(OnnxParserFlag flag) noexcept { flags_ |= nvinfer1::detail::bit(flag); }
  void clearFlag(OnnxParserFlag flag) noexcept { flags_ &= ~nvinfer1::detail::bit(flag); }
  bool getFlag(OnnxParserFlag flag) const noexcept { return (flags_ & nvinfer1::detail::bit(flag)) != 0; }

 private:
  OnnxParserFlags flags_ = 0;
};

/// Gives a refitter each initializer of a model that has the name of one of the engine's weights.
class IParserRefitter : public nvinfer1::detail::Owned {
 public:
  virtual bool refitFromBytes(const void* model, std::size_t size, const char* path = nullptr) noexcept = 0;
  virtual bool refitFromFile(const char* path) noexcept = 0;
};

TENSORRTAPI IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept;
/// It sets the refitter's weights, and `refitCudaEngine` then applies them.
TENSORRTAPI IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser
