#pragma once

#include <deque>

#include "generate/stepper.h"

namespace ingot::generation {

/// One request in progress: which sequences run together, and when each ends.
///
/// Where sequences share their position, the shortest prompt is read in chunks. The steps then take the rest of the
/// longer ones in place of the tokens that they sample.
class Generation {
 public:
  /// Checks the request, and runs the encoder.
  Generation(Stepper& stepper, GenerationRequest request, int threads);

  /// As `Generator::next`.
  std::optional<std::vector<GeneratedToken>> next();

 private:
  struct Slot {
    int64_t prompt = 0;
    int64_t read = 0;       ///< Of its prompt.
    int64_t remaining = 0;  ///< The most tokens that it may still get.
  };

  void begin_batch();
  std::span<const int64_t> unread(const Slot& slot) const;
  bool read_chunk();
  int64_t remaining() const;
  std::vector<GeneratedToken> accept(const Tokens& tokens);

  Stepper& stepper_;
  GenerationRequest request_;
  Tensors encoded_;
  std::deque<int64_t> waiting_;
  std::vector<Slot> slots_;
  bool has_sampled_ = false;
};

}  // namespace ingot::generation
