#pragma once

#include "engine/compiled.h"
#include "generate/sampler.h"
#include "generate/step_model.h"

namespace ingot::generation {

/// A model compiled for generation.
struct Decoder {
  /// Both take the same inputs, and share their weights. They may be one and the same.
  std::shared_ptr<const Executable> for_few_tokens;
  std::shared_ptr<const Executable> for_many_tokens;
  std::shared_ptr<const Compiled> encoder;
  std::shared_ptr<const Compiled> projection;
  /// In the order of the outputs that follow the logits and the ends.
  std::vector<CachePair> caches;
  int64_t capacity = 0;  ///< The most tokens of a sequence. A cache may have room for more.
  int64_t most_tokens = 1;
  int64_t most_batch = 1;
  bool is_in_place = false;
  bool caches_grow = false;
  /// Whether all sequences of a batch must hold the same number of tokens.
  bool shares_positions = false;

  const Program& program() const { return for_few_tokens->plan().main; }
  const Type& logits() const { return program().buffers[program().outputs[0]].type; }
  int64_t vocabulary() const { return logits().shape[1].offset(); }
};

/// Up to this many tokens in a step, reading the weights takes longer than multiplying by them.
constexpr int64_t most_few_tokens = 16;

Decoder compile_decoder(const ModelFiles& files, const GeneratorOptions& options,
                        const std::shared_ptr<DeviceHandle>& device, const Reporter& reporter);

std::shared_ptr<const Executable> compile_sampler(const Decoder& decoder, const SamplerKind& kind,
                                                  const std::shared_ptr<DeviceHandle>& device);

}  // namespace ingot::generation
