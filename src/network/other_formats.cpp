#include "network/other_formats.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace ingot::onnx {
namespace {

using namespace std::string_view_literals;

struct OtherFormat {
  size_t offset;
  std::string_view magic;  ///< Matched in any letter case.
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view from_pytorch = "load it in PyTorch and convert it with torch.onnx.export";
constexpr std::string_view from_source = "use the ONNX file that it was made from";
constexpr std::string_view download_again = "download the model again, from the address of the file itself";
constexpr std::string_view unpack = "unpack it first";

constexpr OtherFormat other_formats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch the file itself"},
    {0, "<!doctype html", "an HTML web page", download_again},
    {0, "<html", "an HTML web page", download_again},
    {0, "<?xml", "an XML document", download_again},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint",
     "unpack it, or convert a checkpoint with torch.onnx.export"},
    {0, "\x80\2", "a Python pickle, such as an old PyTorch checkpoint", from_pytorch},
    {0, "\x80\4", "a Python pickle, such as an old PyTorch checkpoint", from_pytorch},
    {8, "{\"", "a safetensors file, which holds weights and no graph", from_pytorch},
    {0, "ptrt", "a TensorRT engine", from_source},
    {0, "ftrt", "a TensorRT engine", from_source},
    {0, "INGOT", "an Ingot engine", "load it as an engine"},
    {4, "ORTM", "a model in ONNX Runtime's own format", from_source},
    {4, "TFL3", "a TensorFlow Lite model", "convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {0, "GGUF", "a GGUF file", "export the original model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array", "name the model's file instead"},
    {0, "\x1f\x8b", "a gzip archive", unpack},
    {257, "ustar", "a tar archive", unpack},
    {0, "\0\0\0\0\0\0\0\0"sv, "a run of zero bytes, as an unfinished download leaves", download_again},
};

bool is_printable(char letter) {
  return letter == '\n' || letter == '\r' || letter == '\t' || (letter >= ' ' && letter <= '~');
}

[[noreturn]] void refuse_as(std::string_view what, std::string_view remedy) {
  fail(Code::invalid_model, Remedy{std::string(remedy)}, "it is not an ONNX model but {}", what);
}

}  // namespace

void refuse_other_format(std::string_view bytes) {
  if (bytes.empty()) fail(Code::invalid_model, Remedy{"export or download the model again"}, "it is empty (0 bytes)");
  const std::string_view start = bytes.substr(0, 512);
  const bool is_text = std::ranges::all_of(start.substr(0, 64), is_printable);
  const std::string_view head = start.substr(is_text ? std::min(start.find_first_not_of(" \t\r\n"), start.size()) : 0);
  for (const OtherFormat& format : other_formats) {
    if (head.size() < format.offset) continue;
    if (to_lower(head.substr(format.offset, format.magic.size())) != to_lower(format.magic)) continue;
    if (!is_text || format.offset == 0) refuse_as(format.what, format.remedy);
  }
  if (is_text) {
    refuse_as("text that begins " + quote(head.substr(0, std::min<size_t>(head.find('\n'), 40))),
              "download the model again, or save it in ONNX's binary format");
  }
}

}  // namespace ingot::onnx
