#include "engine_file/container.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/io/file.h"
#include "base/io/lfs_pointer.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "engine_file/metadata.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x89INGOT\r\n";
constexpr size_t page_bytes = 4096;
constexpr size_t blob_alignment = 64;

struct Header {
  char magic[8] = {};
  uint32_t format_version = engine_format_version;
  uint32_t reserved = 0;
  Extent metadata = {};  ///< It ends the file.
  uint64_t checksum = 0;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(Header)}; }
  uint64_t compute_checksum() const { return hash_bytes(bytes().substr(0, offsetof(Header, checksum))); }
};
static_assert(sizeof(Header) == 48);

std::vector<const Blob*> blobs_in_order(const EngineImage& image) {
  std::vector<const Blob*> blobs = {&image.source, &image.plan};
  for (const Blob& blob : image.pool) blobs.push_back(&blob);
  return blobs;
}

/// The source, the plan and the pool each start on a page.
size_t alignment_of(size_t position) {
  return position <= 2 ? page_bytes : blob_alignment;
}

std::vector<Extent> place_blobs(const std::vector<const Blob*>& blobs) {
  std::vector<Extent> extents;
  uint64_t end = sizeof(Header);
  for (const Blob* blob : blobs) {
    const uint64_t offset = round_up(end, alignment_of(extents.size()));
    extents.push_back({offset, blob->bytes.size(), blob->checksum});
    end = offset + blob->bytes.size();
  }
  return extents;
}

bool is_tensorrt(std::string_view start) {
  // Ultralytics puts the length of a JSON object, and then that, before the engine.
  const bool has_json_prefix = start.size() > 6 && start.substr(2, 4) == std::string_view("\0\0{\"", 4);
  return start.starts_with("ptrt") || start.starts_with("ftrt") || has_json_prefix;
}

[[noreturn]] void refuse_damaged(std::string_view how) {
  fail(Code::invalid_engine, Remedy{"copy it again, or build it again from the ONNX file"}, "the engine is {}", how);
}

[[noreturn]] void refuse_foreign(std::string_view file) {
  if (file.empty()) refuse_damaged("empty");
  if (magic.starts_with(file)) refuse_damaged("cut short");
  refuse_lfs_pointer(file);
  if (is_tensorrt(file)) {
    fail(Code::invalid_engine, Remedy{"build an engine from the ONNX file with `ingot build`"},
         "this is a TensorRT engine, which only TensorRT can read");
  }
  constexpr char ir_version_tag = 0x08;
  if (file[0] == ir_version_tag) {
    fail(Code::invalid_engine, Remedy{"build an engine from it first, with `ingot build` or ingot::build"},
         "this looks like an ONNX model, not an engine");
  }
  fail(Code::invalid_engine, Remedy{"give a file that `ingot build` wrote"}, "this is not an Ingot engine");
}

Header read_header(std::string_view file) {
  if (!file.starts_with(magic)) refuse_foreign(file);
  Header header;
  if (file.size() < sizeof(header)) refuse_damaged("cut short");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.checksum != header.compute_checksum()) refuse_damaged("damaged in its header");
  if (header.format_version != engine_format_version) {
    fail(Code::invalid_engine, Remedy{"use a newer release of Ingot"},
         "the engine has format version {}, and this release reads up to {}", header.format_version,
         engine_format_version);
  }
  const uint64_t size = header.metadata.offset + header.metadata.size;
  if (size > file.size()) refuse_damaged(fmt::format("cut short: it has {} of its {} bytes", file.size(), size));
  if (size < file.size()) refuse_damaged("damaged: other bytes follow its end");
  return header;
}

/// Takes the extent that comes next after `end`, with only zeros in between.
Blob take_blob(const Bytes& file, const Extent& extent, size_t alignment, uint64_t& end) {
  if (extent.offset != round_up(end, alignment) || extent.offset > file.size() ||
      extent.size > file.size() - extent.offset) {
    refuse_damaged("damaged in its table of contents");
  }
  if (file.text().substr(end, extent.offset - end).find_first_not_of('\0') != std::string_view::npos) {
    refuse_damaged(fmt::format("damaged after byte {}", end));
  }
  end = extent.offset + extent.size;
  return {file.slice(extent.offset, extent.size), extent.checksum};
}

void verify_blob(const Bytes& file, const Blob& blob) {
  if (hash_bytes(blob.bytes.text()) == blob.checksum) return;
  refuse_damaged(fmt::format("damaged after byte {}: a checksum differs", blob.bytes.data() - file.data()));
}

}  // namespace

void write_engine(const EngineImage& image, const std::function<void(std::string_view)>& write) {
  const std::vector<const Blob*> blobs = blobs_in_order(image);
  const std::vector<Extent> extents = place_blobs(blobs);
  const std::string metadata = write_metadata(image, extents);
  Header header;
  std::ranges::copy(magic, header.magic);
  header.metadata.offset = round_up(extents.back().offset + extents.back().size, page_bytes);
  header.metadata.size = metadata.size();
  header.metadata.checksum = hash_bytes(metadata);
  header.checksum = header.compute_checksum();

  // Small pieces are gathered, so that each does not cost a system call.
  constexpr size_t large = size_t{1} << 20;
  std::string gathered;
  uint64_t end = 0;
  const auto put = [&](uint64_t offset, std::string_view bytes) {
    gathered.append(offset - end, '\0');
    end = offset + bytes.size();
    if (bytes.size() < large) gathered += bytes;
    if (bytes.size() >= large || gathered.size() >= large) write(std::exchange(gathered, {}));
    if (bytes.size() >= large) write(bytes);
  };
  put(0, header.bytes());
  for (size_t index = 0; index < blobs.size(); ++index) put(extents[index].offset, blobs[index]->bytes.text());
  put(header.metadata.offset, metadata);
  write(gathered);
}

void save_engine(const EngineImage& image, const std::string& path) {
  AtomicFile file(path);
  write_engine(image, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

EngineImage read_engine(const Bytes& file) {
  const Header header = read_header(file.text());
  uint64_t metadata_start = header.metadata.offset;
  const Blob metadata = take_blob(file, header.metadata, page_bytes, metadata_start);
  verify_blob(file, metadata);

  EngineImage image;
  const std::vector<Extent> extents = read_metadata(metadata.bytes, image);
  if (extents.size() < 2) refuse_damaged("damaged in its table of contents");
  uint64_t end = sizeof(Header);
  image.source = take_blob(file, extents[0], alignment_of(0), end);
  image.plan = take_blob(file, extents[1], alignment_of(1), end);
  for (size_t index = 2; index < extents.size(); ++index) {
    image.pool.push_back(take_blob(file, extents[index], alignment_of(index), end));
  }
  take_blob(file, header.metadata, page_bytes, end);

  const std::vector<const Blob*> blobs = blobs_in_order(image);
  constexpr size_t worth_threads = size_t{16} << 20;
  if (file.size() >= worth_threads) {
    run_in_parallel(std::ssize(blobs), [&](int64_t index) { verify_blob(file, *blobs[index]); });
  } else {
    for (const Blob* blob : blobs) verify_blob(file, *blob);
  }
  return image;
}

bool starts_like_engine(std::string_view start) {
  return (!start.empty() && magic.starts_with(start.substr(0, magic.size()))) || is_tensorrt(start);
}

std::string fingerprint(const EngineImage& image) {
  return digest(write_metadata(image, place_blobs(blobs_in_order(image))));
}

}  // namespace ingot
