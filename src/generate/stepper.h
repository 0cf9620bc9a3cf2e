#pragma once

#include "base/shape.h"
#include "generate/decoder.h"
#include "runtime/executor.h"

namespace ingot::generation {

/// A decoder's state on the device, and the steps that change it. It holds a batch of sequences, each in a slot.
/// From one token to the next, only memory on the device changes, so each step replays the same graph.
class Stepper {
 public:
  /// The host reads tokens after at most this many steps, since each wait leaves a GPU idle for a while.
  static constexpr int most_steps = 8;

  Stepper(Decoder decoder, std::shared_ptr<DeviceHandle> device, int threads);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  const Decoder& decoder() const { return decoder_; }

  /// Begins a batch with those rows of the request. `encoded` has the decoder's other inputs, for all of its rows.
  void begin(const GenerationRequest& request, std::span<const int64_t> rows, const Tensors& encoded);
  /// Adds tokens [count, any] to `count` slots from `first` on, which each hold `held`.
  void read_prompts(int64_t first, int64_t count, int64_t held, std::span<const int64_t> tokens);
  /// Starts to sample each slot's first token, once all prompts are read.
  void sample_first();
  /// Starts so many steps.
  void decode(int steps);
  /// Waits for what one of those two started, and returns its tokens as [steps, slots].
  Tokens fetch();
  /// The next step reads `token` in that slot, in place of the one that was sampled.
  void replace_token(int64_t slot, int64_t token);

 private:
  /// Device memory with a part for each slot.
  struct Slotted {
    std::shared_ptr<void> memory;
    DataType type = DataType::int64;
    Shape shape = {};  ///< Of one slot's part, with a first axis of 1.
    size_t capacity = 0;

    Binding slots(int64_t first, int64_t count) const;
  };

  void reserve(Slotted& slotted, DataType type, Shape shape);
  void copy(void* to, const void* from, size_t bytes, Queue::Direction direction);
  void use_sampler(const GenerationRequest& request);
  void bind_step(int64_t first, int64_t count, Binding tokens, Binding held);
  void sample(int step);
  /// Each step's row is aligned, so that the sampler writes it directly.
  int64_t history_pitch() const { return round_up(decoder_.most_batch, 64); }
  Executor& many_tokens() { return many_tokens_ ? *many_tokens_ : few_tokens_; }

  Decoder decoder_;
  std::shared_ptr<DeviceHandle> device_;
  int threads_;
  std::unique_ptr<Queue> queue_;
  std::optional<void*> stream_;           // That of `queue_`, which all executors use.
  std::map<std::string, Slotted> state_;  // The caches and the encoded inputs, by the input's name.
  Slotted tokens_, held_, ends_, logits_, seeds_, settings_;
  std::shared_ptr<void> history_;  // The tokens of each step since the host last read them.
  Executor few_tokens_;
  std::unique_ptr<Executor> many_tokens_;
  std::optional<SamplerKind> sampler_kind_;
  std::unique_ptr<Executor> sampler_;
  int64_t slots_ = 0;
  int sampled_ = 0;    // The rows of `history_` that hold tokens.
  int64_t grown_ = 0;  // The length of caches that grow.
  std::vector<Binding> inputs_, outputs_;
};

}  // namespace ingot::generation
