#include "tune/timing_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/hash.h"
#include "base/io/lfs_pointer.h"
#include "base/text.h"
#include "plan/archive/wire.h"

// A line is: checksum, "winner" or "strike", key, tactic, settings and outcomes, with tabs between. The last two
// are in hex. A "strike" records one failure of the tactic.

namespace ingot {
namespace {

constexpr size_t longest_cache_line = size_t{1} << 20;

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return hex;
}

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (size_t at = 0; at + 2 <= hex.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(hex.data() + at, hex.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string encode_outcomes(const std::vector<RejectedTactic>& outcomes) {
  WireWriter wire;
  wire.natural(outcomes.size());
  for (const RejectedTactic& outcome : outcomes) {
    wire.text(outcome.tactic);
    wire.natural(static_cast<uint64_t>(outcome.reason));
    wire.real(outcome.ms);
    wire.text(outcome.detail);
  }
  return wire.take();
}

/// Empty if another release wrote the line in a different format.
std::vector<RejectedTactic> decode_outcomes(std::string_view bytes) {
  constexpr auto reasons = static_cast<uint64_t>(RejectedTactic::Reason::untimed) + 1;
  std::vector<RejectedTactic> outcomes;
  if (bytes.empty()) return outcomes;
  try {
    WireReader wire(bytes);
    for (size_t left = wire.count(); left > 0; --left) {
      outcomes.push_back({std::string(wire.text()), static_cast<RejectedTactic::Reason>(wire.natural_below(reasons)),
                          wire.real(), std::string(wire.text())});
    }
  } catch (const Error&) {
    outcomes.clear();
  }
  return outcomes;
}

std::string checksum_of(std::string_view record) {
  return fmt::format("{:016x}", hash_bytes(record));
}

std::string first_bytes(const Descriptor& file, size_t most) {
  std::string start(most, '\0');
  start.resize(std::max<ssize_t>(pread(file.get(), start.data(), start.size(), 0), 0));
  return start;
}

/// Whether the file begins as a record does, though a full disk may have cut that short.
bool begins_with_record(const Descriptor& file) {
  std::string start = first_bytes(file, 18);
  std::ranges::replace_if(start, [](unsigned char letter) { return std::isxdigit(letter) != 0; }, '0');
  return std::string_view("\n0000000000000000\t").starts_with(start);
}

Descriptor open_only_to_read(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::string default_cache_path() {
  const std::string folder = cache_folder();
  return folder.empty() ? "" : folder + "/timings";
}

}  // namespace

TimingCache::TimingCache(const std::optional<std::string>& path, Reporter reporter)
    : reporter_(std::move(reporter)), path_(path ? *path : default_cache_path()) {
  if (path_.empty()) return;
  file_ = Descriptor(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  const int error = errno;
  is_writable_ = static_cast<bool>(file_);
  if (!file_) file_ = open_only_to_read(path_);

  struct stat status = {};
  if (!file_) {
    give_up(std::generic_category().message(error));
  } else if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    give_up("it is not a file");
  }
  refresh();
  // The path may be mistyped, and name a file that must not be changed.
  if (path && bytes_read_ > 0 && winners_.empty() && failures_.empty() && !begins_with_record(file_)) {
    give_up(is_lfs_pointer(first_bytes(file_, 32))
                ? "it is a Git LFS pointer; run `git lfs pull` to fetch the file itself"
                : "it holds something else, and was left as it is; delete it or name another file");
  }
}

TimingCache TimingCache::failures_only(const std::optional<std::string>& path) {
  TimingCache cache;
  cache.wants_winners_ = false;
  const std::string file = path ? *path : default_cache_path();
  std::error_code ignored;
  if (std::filesystem::is_regular_file(file, ignored)) cache.file_ = open_only_to_read(file);
  cache.refresh();
  return cache;
}

void TimingCache::refresh() {
  std::string block(size_t{1} << 16, '\0');
  while (file_) {
    const ssize_t count = pread(file_.get(), block.data(), block.size(), bytes_read_);
    if (count <= 0) return;
    bytes_read_ += count;
    for (const char letter : std::string_view(block.data(), count)) {
      if (letter == '\n') {
        read_line(std::exchange(unfinished_line_, {}));
      } else if (unfinished_line_.size() < longest_cache_line) {
        unfinished_line_ += letter;
      }
    }
  }
}

std::vector<Ranking> TimingCache::winners(const std::string& key) const {
  const auto found = winners_.find(key);
  return found == winners_.end() ? std::vector<Ranking>() : found->second;
}

void TimingCache::add_winner(const std::string& key, const Ranking& ranking) {
  add(Record::winner, key, ranking);
}

std::vector<std::string> TimingCache::banned(const std::string& key) const {
  std::vector<std::string> names;
  if (const auto found = failures_.find(key); found != failures_.end()) {
    for (const auto& [name, failures] : found->second) {
      if (failures >= 2) names.push_back(name);
    }
  }
  return names;
}

void TimingCache::add_failure(const std::string& key, const std::string& tactic) {
  add(Record::failure, key, {Tactic{tactic}});
}

void TimingCache::add(Record record, const std::string& key, const Ranking& ranking) {
  if (is_writable_) {
    const std::string text =
        fmt::format("{}\t{}\t{}\t{}\t{}", record == Record::winner ? "winner" : "strike", key, ranking.winner.name,
                    to_hex(ranking.winner.settings), to_hex(encode_outcomes(ranking.outcomes)));
    // The first newline ends whatever a killed build or a full disk left unfinished.
    const std::string line = fmt::format("\n{}\t{}\n", checksum_of(text), text);
    const ssize_t written = write(file_.get(), line.data(), line.size());
    if (written == std::ssize(line)) return refresh();
    give_up(std::generic_category().message(written < 0 ? errno : ENOSPC));
  }
  remember(record, key, ranking);
}

void TimingCache::remember(Record record, const std::string& key, const Ranking& ranking) {
  if (record == Record::winner) {
    winners_[key].push_back(ranking);
  } else {
    ++failures_[key][ranking.winner.name];
  }
}

void TimingCache::read_line(std::string_view line) {
  const size_t tab = line.find('\t');
  if (tab == std::string_view::npos || (!wants_winners_ && line.substr(tab + 1).starts_with("winner"))) return;
  if (line.substr(0, tab) != checksum_of(line.substr(tab + 1))) return;
  std::vector<std::string> fields = split(line.substr(tab + 1), '\t');
  fields.resize(5);
  if (fields[0] == "winner") {
    remember(Record::winner, fields[1], {{fields[2], from_hex(fields[3])}, decode_outcomes(from_hex(fields[4]))});
  }
  if (fields[0] == "strike") remember(Record::failure, fields[1], {Tactic{fields[2]}});
}

void TimingCache::give_up(std::string_view why) {
  reporter_.warning("timings are not saved in the cache {}: {}", quote(path_), why);
  file_ = Descriptor();
  is_writable_ = false;
}

}  // namespace ingot
