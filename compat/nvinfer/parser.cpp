#include <NvOnnxParser.h>

#include "compat/nvinfer/network.h"

namespace ingot::compat {
namespace {

using nvonnxparser::ErrorCode;

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(const Error& error) : error_(error) {}  // NOLINT(bugprone-throw-keyword-missing)

  ErrorCode code() const noexcept override {
    switch (error_.code()) {
      case Error::Code::io:
      case Error::Code::invalid_model: return ErrorCode::kMODEL_DESERIALIZE_FAILED;
      case Error::Code::invalid_argument: return ErrorCode::kINVALID_VALUE;
      case Error::Code::unsupported: return ErrorCode::kUNSUPPORTED_GRAPH;
      case Error::Code::out_of_memory: return ErrorCode::kMEM_ALLOC_FAILED;
      default: return ErrorCode::kINTERNAL_ERROR;
    }
  }
  const char* desc() const noexcept override { return error_.what(); }

 private:
  Error error_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(nv::INetworkDefinition& network, nv::ILogger& logger)
      : network_(static_cast<NetworkDefinition&>(network).state), log_(logger) {}

  bool parse(const void* model, size_t size, const char* path) noexcept override {
    return fill([&] { return Network::from_bytes(model, size, path == nullptr ? "" : path); });
  }

  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return fill([&] { return Network::from_onnx(path == nullptr ? "" : path); });
  }

  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const nvonnxparser::IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  template <typename Read>
  bool fill(const Read& read) noexcept {
    return log_.succeeds([&] {
      try {
        network_->fill(read());
      } catch (const Error& error) {
        errors_.emplace_back(error);
        throw;
      }
    });
  }

  std::shared_ptr<NetworkState> network_;
  Log log_;
  std::deque<ParserError> errors_;
};

}  // namespace
}  // namespace ingot::compat

nvonnxparser::IParser* nvonnxparser::createParser(nvinfer1::INetworkDefinition& network,
                                                  nvinfer1::ILogger& logger) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `create` catches it.
  return ingot::compat::Log().create([&] { return new ingot::compat::Parser(network, logger); });
}
