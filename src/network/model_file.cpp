#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/io/file.h"
#include "base/io/lfs_pointer.h"
#include "base/text.h"
#include "network/serialize.h"

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_under(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

[[noreturn]] void refuse_location(const std::string& location, std::string_view how) {
  fail(Code::invalid_model, Remedy{"keep the data beside the model, and save the model with that location"},
       "its external data {} {} outside the model's folder", quote(location), how);
}

/// The real file behind `location`. A link may lead into the model's folder, or into the folder that the model itself
/// is a link to, which is how Hugging Face's cache is laid out.
fs::path resolve_external(const std::string& model, const std::string& location) {
  const fs::path relative = location;
  if (relative.is_absolute() || std::ranges::find(relative, "..") != relative.end() ||
      location.find('\0') != std::string::npos) {
    refuse_location(location, "lies");
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::path(model).replace_filename("."), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error)) {
    fail(Code::io, Remedy{"copy it into the model's folder"}, "its external data file {} cannot be read: {}",
         quote(location), error ? error.message() : "it is not a plain file");
  }
  if (!lies_under(file, folder) && !lies_under(file, real_folder)) refuse_location(location, "is a link that leads");
  return file;
}

Bytes read_external(const fs::path& file, const ExternalData& data) {
  const size_t size = fs::file_size(file);
  if (data.offset > size || data.length > size - data.offset) {
    refuse_lfs_pointer(read_file(file, 0, std::min<size_t>(size, 32)).text(), file);
    fail(Code::invalid_model, Remedy{"copy or download that file again"},
         "its external data file {} is truncated: it has {} bytes, and the tensor takes {} from offset {}",
         quote(data.location), size, data.length, data.offset);
  }
  return read_file(file, data.offset, data.length);
}

}  // namespace

Model read_model_at(std::string_view bytes, const std::string& path) {
  std::set<std::string> files;
  Model model = read_model(bytes, [&](const ExternalData& data) {
    return read_external(*files.insert(resolve_external(path, data.location)).first, data);
  });
  model.external_files.assign(files.begin(), files.end());
  return model;
}

Model read_model_file(const std::string& path) {
  return at_place("file " + quote(path), [&] { return read_model_at(read_file(path).text(), path); });
}

}  // namespace ingot::onnx
