// A network to and from ONNX.

#include <filesystem>

#include "api/editor.h"
#include "api/private_exports.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/reporter.h"
#include "base/text.h"
#include "engine/gate.h"
#include "import/operators.h"
#include "network/serialize.h"
#include "plugin/matching.h"

namespace ingot {
namespace {

onnx::Model model_to_save(Editor& editor) {
  onnx::Model model = editor.model();
  model.graph = editor.finished_graph();
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    if (output.type) continue;
    try {
      editor.info(output.name);
    } catch (const Error& error) {
      throw Error(error.code(), error.cause(), error.place(), "give the output's type and shape to mark_output");
    }
  }
  return with_plugins_written_in(std::move(model), editor.plugins());
}

bool fits_one_file(const onnx::Model& model) {
  constexpr size_t limit = size_t{2000} << 20;
  size_t bytes = 0;
  onnx::write_model(model, [&](const Tensor& tensor) {
    bytes += tensor.byte_count();
    return onnx::ExternalData{"weights", 0, tensor.byte_count()};
  });
  return bytes < limit;
}

void save_with_external_data(const onnx::Model& model, const std::string& path) {
  constexpr size_t smallest_external = 1024;
  const std::string location = path.substr(path.rfind('/') + 1) + ".data";
  AtomicFile weights(path + ".data");
  AtomicFile structure(path);
  size_t end = 0;
  structure.write(onnx::write_model(model, [&](const Tensor& tensor) -> std::optional<onnx::ExternalData> {
    if (tensor.byte_count() < smallest_external) return std::nullopt;
    weights.write(Bytes::of(tensor).text());
    return onnx::ExternalData{location, std::exchange(end, end + tensor.byte_count()), tensor.byte_count()};
  }));
  weights.commit();
  structure.commit();
}

/// An unsupported type stops parsing early. This adds any unsupported operators to that error.
[[noreturn]] void refuse_with_operators(const Error& error, std::string_view bytes) {
  const onnx::Model outline = onnx::read_outline(bytes);
  const std::string list = frontend::OperatorSet(outline).list_unsupported();
  if (list.empty()) throw Error(error);
  throw Error(error.code(), error.cause() + "; also unsupported " + list, error.place(),
              frontend::way_around(list).value_or(error.remedy()));
}

onnx::Model read_from_path(const std::string& path) {
  try {
    return onnx::read_model_file(path);
  } catch (const Error& error) {
    // A pipe cannot be read again.
    if (error.code() != Code::unsupported || !std::filesystem::is_regular_file(path)) throw;
    refuse_with_operators(error, read_file(path).text());
  }
}

onnx::Model read_from_bytes(std::string_view bytes, const std::string& path) {
  try {
    return path.empty() ? onnx::read_model(bytes) : onnx::read_model_at(bytes, path);
  } catch (const Error& error) {
    if (error.code() != Code::unsupported) throw;
    refuse_with_operators(error, bytes);
  }
}

}  // namespace

Network Network::from_onnx(const std::string& path) {
  return translated([&] { return Network(std::make_shared<Editor>(read_from_path(path))); });
}

Network internal::read_network(const std::string& path, const ProgressCallback& progress) {
  return translated([&] {
    Network network;
    run_cancellable(Reporter({}, progress), {"reading", 0, 1}, [&] { network = Network::from_onnx(path); });
    return network;
  });
}

Network Network::from_bytes(const void* data, size_t size) {
  return from_bytes(data, size, {});
}

Network Network::from_bytes(const void* data, size_t size, const std::string& path) {
  return translated([&] {
    return Network(std::make_shared<Editor>(read_from_bytes({static_cast<const char*>(data), data ? size : 0}, path)));
  });
}

void Network::save(const std::string& path) const {
  translated([&] {
    const onnx::Model model = model_to_save(*editor_);
    if (fits_one_file(model)) {
      write_file(path, onnx::write_model(model));
    } else {
      save_with_external_data(model, path);
    }
  });
}

std::vector<std::byte> Network::to_bytes() const {
  return translated([&] {
    const onnx::Model model = model_to_save(*editor_);
    if (!fits_one_file(model)) {
      fail(Code::unsupported, Remedy{"save it to a path"}, "the network is too large for one ONNX message of 2 GB");
    }
    const std::string text = onnx::write_model(model);
    const auto bytes = std::as_bytes(std::span(text));
    return std::vector<std::byte>(bytes.begin(), bytes.end());
  });
}

}  // namespace ingot
