#pragma once

#include <deque>

#include "engine/compiled.h"

namespace ingot::calibration {

/// Whether the path is a folder or a sample, rather than a cache.
bool names_samples(const std::string& path);

/// The samples of a folder or an iterator, one at a time, made to fit the inputs.
class SampleReader {
 public:
  /// Lists the folder, and throws if it holds no sample.
  explicit SampleReader(const Calibration& calibration);

  std::optional<Tensors> next(const std::vector<TensorInfo>& inputs);
  /// Names the last sample, for errors.
  const std::string& place() const { return place_; }

  /// The files or items that were read, and how many there are; 0 if that is not known.
  int64_t done() const { return done_; }
  int64_t total() const { return std::ssize(files_); }

 private:
  std::optional<Tensors> read(const std::vector<TensorInfo>& inputs);

  SampleSource source_;
  std::vector<std::string> files_;
  int64_t done_ = 0;
  std::string place_;
  std::deque<Tensors> pending_;  // The rest of a sample that holds several batches.
};

}  // namespace ingot::calibration
