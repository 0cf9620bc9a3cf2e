#pragma once

#include <map>

#include "base/io/file.h"
#include "base/reporter.h"
#include "plan/plan.h"

namespace ingot {

/// The result of autotuning one step.
struct Ranking {
  Tactic winner;
  /// Of every candidate. The winner is listed too, with its time.
  std::vector<RejectedTactic> outcomes = {};

  bool operator==(const Ranking&) const = default;
};

/// What earlier builds found out, by key. The file is a log with one record a line, each with a checksum. Records are
/// only ever appended, in one write, so builds can share it without a lock, and damage costs just the lines it hits.
/// Trouble with the file is a warning, after which the cache lives in memory.
class TimingCache {
 public:
  /// Unset: the file in the user's cache folder. Empty: none.
  TimingCache(const std::optional<std::string>& path, Reporter reporter);
  /// Reads only the failures. It makes no file, writes none, and is silently empty where there is none.
  static TimingCache failures_only(const std::optional<std::string>& path);

  /// Takes in what other builds have added since.
  void refresh();

  /// The oldest first, so that builds that raced each other settle on the same.
  std::vector<Ranking> winners(const std::string& key) const;
  void add_winner(const std::string& key, const Ranking& ranking);

  /// The tactics that have failed twice. One failure may be an accident.
  std::vector<std::string> banned(const std::string& key) const;
  void add_failure(const std::string& key, const std::string& tactic);

 private:
  enum class Record { winner, failure };

  TimingCache() = default;

  void add(Record record, const std::string& key, const Ranking& ranking);
  void remember(Record record, const std::string& key, const Ranking& ranking);
  void read_line(std::string_view line);
  void give_up(std::string_view why);

  Reporter reporter_;
  std::string path_;
  Descriptor file_;
  bool is_writable_ = false;
  bool wants_winners_ = true;
  int64_t bytes_read_ = 0;
  std::string unfinished_line_;
  std::map<std::string, std::vector<Ranking>> winners_;
  std::map<std::string, std::map<std::string, int>> failures_;
};

}  // namespace ingot
