#include <NvOnnxParser.h>

#include <algorithm>

#include "api/compat_exports.h"
#include "compat/core/plugins/registry.h"
#include "compat/nvinfer/objects.h"
#include "import/operators.h"

namespace ingot::compat {
namespace {

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(UnsupportedNode cause) : cause_(std::move(cause)) {}  // NOLINT(bugprone-throw-keyword-missing)

  nvonnxparser::ErrorCode code() const noexcept override {
    using enum nvonnxparser::ErrorCode;
    switch (cause_.error.code()) {
      case Code::io:
      case Code::invalid_model: return kMODEL_DESERIALIZE_FAILED;
      case Code::invalid_argument: return kINVALID_VALUE;
      case Code::unsupported: return node() < 0 ? kUNSUPPORTED_GRAPH : kUNSUPPORTED_NODE;
      case Code::plugin: return kINVALID_NODE;
      case Code::out_of_memory: return kMEM_ALLOC_FAILED;
      default: return kINTERNAL_ERROR;
    }
  }
  const char* desc() const noexcept override { return cause_.error.what(); }
  int node() const noexcept override { return cause_.position; }
  const char* nodeName() const noexcept override { return cause_.name.c_str(); }
  const char* nodeOperator() const noexcept override { return cause_.op_type.c_str(); }

 private:
  UnsupportedNode cause_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(std::shared_ptr<Definition> network, Log log) : network_(std::move(network)), log_(std::move(log)) {}

  bool parse(const void* model, size_t size, const char* path) noexcept override {
    return fill([&] { return Network::from_bytes(model, size, or_empty(path)); });
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return fill([&] { return Network::from_onnx(or_empty(path)); });
  }

  bool supportsOperator(const char* op_type) const noexcept override {
    return log_.attempt(false, [&] {
      const auto has_it = [&](const frontend::Family& family) {
        return std::ranges::count(family.operators, or_empty(op_type), &frontend::Operator::name) > 0;
      };
      return std::ranges::any_of(frontend::operator_families(), has_it) ||
             Registry::instance().getCreator(op_type, "1", "") != nullptr;
    });
  }

  int64_t getNbSubgraphs() noexcept override { return std::ssize(runs_); }
  bool isSubgraphSupported(int64_t index) noexcept override { return has_run(index) && runs_[index].second; }
  int64_t* getSubgraphNodes(int64_t index, int64_t& count) noexcept override {
    count = has_run(index) ? std::ssize(runs_[index].first) : 0;
    return has_run(index) ? runs_[index].first.data() : nullptr;
  }

  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const nvonnxparser::IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  bool has_run(int64_t index) const { return index >= 0 && index < std::ssize(runs_); }

  bool fill(const std::function<Network()>& read) noexcept {
    return log_.attempt(false, [&] {
      std::vector<UnsupportedNode> causes;
      runs_.clear();
      try {
        causes = network_->parse(internal::model_of(read()));
        for (const Layer& layer : network_->layers) {
          const bool is_supported = !std::ranges::binary_search(causes, layer.index, {}, &UnsupportedNode::position);
          if (runs_.empty() || runs_.back().second != is_supported) runs_.emplace_back(Shape(), is_supported);
          runs_.back().first.push_back(layer.index);
        }
      } catch (const Error& error) {
        causes.push_back({-1, "", "", error});
      }
      for (const UnsupportedNode& cause : causes) {
        errors_.emplace_back(cause);
        log_.succeeds([&] { throw Error(cause.error); });
      }
      return causes.empty();
    });
  }

  std::shared_ptr<Definition> network_;
  Log log_;
  std::deque<ParserError> errors_;
  std::vector<std::pair<Shape, bool>> runs_;
};

}  // namespace
}  // namespace ingot::compat

nvonnxparser::IParser* nvonnxparser::createParser(nvinfer1::INetworkDefinition& network,
                                                  nvinfer1::ILogger& logger) noexcept {
  using namespace ingot::compat;
  const Log log(logger);
  return create<Parser>(log, definition_of(network), log);
}
