#pragma once

#include <ingot/device.h>
#include <ingot/export.h>
#include <ingot/options.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

using Tokens = std::vector<int64_t>;

struct GeneratorOptions {
  /// The generator sets shapes and types itself, and does not calibrate.
  BuildOptions build = {};
  /// The most tokens that a sequence may have, its prompt included. The cache is allocated for that many.
  int64_t max_length = 2048;
  /// The sequences that are decoded at once. Further prompts wait for those to end.
  int max_batch = 1;
  /// A prompt is read this many tokens at a time.
  int prompt_chunk = 512;
  /// As for a context.
  int threads = 0;
};

struct GenerationRequest {
  /// For an encoder-decoder model, these are what its decoder starts from.
  std::vector<Tokens> prompts = {};
  /// The most new tokens for each prompt. A sequence also ends at `max_length`.
  int64_t max_tokens = 256;
  /// Each ends its sequence, and is that sequence's last token.
  Tokens stop_tokens = {};
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// Samples only among so many of the likeliest tokens. 0: among all.
  int64_t top_k = 0;
  /// Then only among the fewest likeliest ones whose probabilities add up to this.
  float top_p = 1;
  uint64_t seed = 0;
  /// By name, each with one row for each prompt.
  std::map<std::string, Tensor> encoder_inputs = {};
};

struct GeneratedToken {
  int64_t prompt = 0;  ///< Its number in the request.
  int64_t id = 0;
};

/// A language or speech decoder, compiled with its KV cache and its sampling. It works on one request at a time.
/// Copies share it. Any thread may use it; one that enters while another is inside gets `Error::Code::busy`.
class Generator {
 public:
  /// From a decoder's ONNX file, or from a folder as Optimum or onnxruntime-genai's builder writes it.
  INGOT_API explicit Generator(const std::string& path, const GeneratorOptions& options = {});
  Generator(const Generator&) = default;
  Generator& operator=(const Generator&) = default;

  INGOT_API Device device() const noexcept;
  /// It is less than was asked for where the model's own cache is.
  INGOT_API int64_t max_length() const noexcept;
  /// False where the model's attention was not recognised, so that its cache is copied for each token.
  INGOT_API bool updates_in_place() const noexcept;

  /// The new tokens of each prompt. `on_token` sees each as it comes, and returns false to end the request there.
  INGOT_API std::vector<Tokens> generate(const GenerationRequest& request,
                                         const std::function<bool(const GeneratedToken&)>& on_token = {});

  /// Begins a request, and drops any earlier one.
  INGOT_API void start(const GenerationRequest& request);
  /// Does a little work, and returns the tokens that it gave: none for a chunk of a prompt, and nothing at the end.
  /// To cancel the request, stop calling it.
  INGOT_API std::optional<std::vector<GeneratedToken>> next();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace ingot
