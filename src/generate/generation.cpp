#include "generate/generation.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/shape.h"
#include "base/text.h"
#include "engine/execution_context.h"

namespace ingot::generation {
namespace {

void check_request(const GenerationRequest& request, const Decoder& decoder) {
  if (!(request.temperature == 0 || (request.temperature >= 1e-6F && std::isfinite(request.temperature)))) {
    fail(Code::invalid_argument, Remedy{"use 0 for the likeliest token, or a temperature such as 0.7"},
         "the temperature is {}", request.temperature);
  }
  if (!(request.top_p > 0 && request.top_p <= 1))
    fail(Code::invalid_argument, "top_p is {}, not above 0 and at most 1", request.top_p);
  if (request.top_k < 0) fail(Code::invalid_argument, Remedy{"use 0 for all tokens"}, "top_k is {}", request.top_k);
  if (request.max_tokens < 0) fail(Code::invalid_argument, "max_tokens is {}", request.max_tokens);
  for (size_t number = 0; number < request.prompts.size(); ++number) {
    const Tokens& prompt = request.prompts[number];
    const std::string place = request.prompts.size() == 1 ? "the prompt" : fmt::format("prompt {}", number);
    if (prompt.empty())
      fail(Code::invalid_argument, Remedy{"give at least the token that starts a sequence"}, "{} is empty", place);
    if (std::ssize(prompt) >= decoder.capacity) {
      fail(Code::invalid_argument, Remedy{"shorten it, or raise max_length if the model allows that"},
           "{} has {} tokens, which leaves no room in a sequence of at most {}", place, prompt.size(),
           decoder.capacity);
    }
    for (const int64_t id : prompt) {
      if (id >= 0 && id < decoder.vocabulary()) continue;
      fail(Code::invalid_argument, Remedy{"use the model's own tokenizer"},
           "{} has the token {}, and the vocabulary has {}", place, id, decoder.vocabulary());
    }
  }
  if (!decoder.encoder && !request.encoder_inputs.empty())
    fail(Code::invalid_argument, "inputs were given for an encoder, and the model has none");
  for (const auto& [name, tensor] : request.encoder_inputs) {
    if (!tensor.shape().empty() && tensor.shape()[0] == std::ssize(request.prompts)) continue;
    fail(Code::invalid_argument, "the encoder's input {} is {}, but there are {} prompts", quote(name),
         shape_text(tensor.shape()), request.prompts.size());
  }
}

/// The decoder's inputs that come from the encoder.
Tensors encode(const Decoder& decoder, Tensors given, int threads) {
  const auto run = [&](const std::shared_ptr<const Compiled>& engine, const Tensors& inputs) {
    return ExecutionContext(engine, {threads}, ExecutionContext::Memory::on_demand).run(inputs);
  };
  for (const TensorInfo& input : decoder.encoder->inputs()) {
    if (input.name == "attention_mask" && !given.contains(input.name) && given.contains("input_ids")) {
      const Tensor& ids = given["input_ids"];
      given[input.name] = Tensor::from(ids.shape(), Tokens(ids.element_count(), 1));
    }
    if (given.contains(input.name)) given[input.name] = converted(given[input.name], input.type);
  }
  const Tensor hidden = run(decoder.encoder, given).at(decoder.encoder->outputs()[0].name);
  Tensors known = {{"encoder_hidden_states", hidden},
                   {"input_ids", Tensor(DataType::int64, {hidden.shape().at(0), 1})}};
  if (given.contains("attention_mask")) known["encoder_attention_mask"] = given["attention_mask"];
  const auto pick = [&](const std::string& name, DataType type) {
    if (!known.contains(name))
      fail(Code::unsupported, "the encoder gives nothing for the decoder's input {}", quote(name));
    return known[name].type() == type ? known[name] : converted(known[name], type);
  };
  Tensors projected, encoded;
  for (const TensorInfo& input : decoder.projection->inputs()) projected[input.name] = pick(input.name, input.type);
  known.merge(run(decoder.projection, projected));
  for (const int input : std::span(decoder.program().inputs).subspan(2)) {
    const Buffer& buffer = decoder.program().buffers[input];
    if (std::ranges::count(decoder.caches, buffer.name, &CachePair::input) == 0)
      encoded[buffer.name] = pick(buffer.name, buffer.type.element);
  }
  return encoded;
}

}  // namespace

Generation::Generation(Stepper& stepper, GenerationRequest request, int threads)
    : stepper_(stepper), request_(std::move(request)) {
  check_request(request_, stepper.decoder());
  for (int64_t prompt = 0; request_.max_tokens > 0 && prompt < std::ssize(request_.prompts); ++prompt)
    waiting_.push_back(prompt);
  if (stepper.decoder().encoder && !waiting_.empty())
    encoded_ = encode(stepper.decoder(), request_.encoder_inputs, threads);
}

void Generation::begin_batch() {
  const Decoder& decoder = stepper_.decoder();
  const int64_t first_length = std::ssize(request_.prompts[waiting_.front()]);
  std::vector<int64_t> rows;
  slots_.clear();
  for (auto prompt = waiting_.begin(); prompt != waiting_.end() && std::ssize(rows) < decoder.most_batch;) {
    const int64_t length = std::ssize(request_.prompts[*prompt]);
    // Past this difference, a batch of its own takes fewer steps.
    if (decoder.shares_positions && decoder.most_tokens > 1 && std::abs(length - first_length) > request_.max_tokens) {
      ++prompt;
      continue;
    }
    rows.push_back(*prompt);
    slots_.push_back({*prompt, 0, std::min(request_.max_tokens, decoder.capacity - length)});
    prompt = waiting_.erase(prompt);
  }
  has_sampled_ = false;
  stepper_.begin(request_, rows, encoded_);
}

std::span<const int64_t> Generation::unread(const Slot& slot) const {
  return std::span(request_.prompts[slot.prompt]).subspan(slot.read);
}

/// False if there is none to read.
bool Generation::read_chunk() {
  const int64_t together = stepper_.decoder().shares_positions ? std::ssize(slots_) : 1;
  for (int64_t first = 0; first < std::ssize(slots_); first += together) {
    const std::span group = std::span(slots_).subspan(first, together);
    int64_t count = stepper_.decoder().most_tokens;
    for (const Slot& slot : group) count = std::min(count, std::ssize(unread(slot)));
    if (count == 0) continue;
    Tokens tokens;
    for (const Slot& slot : group) std::ranges::copy(unread(slot).first(count), std::back_inserter(tokens));
    stepper_.read_prompts(first, together, group[0].read, tokens);
    for (Slot& slot : group) slot.read += count;
    return true;
  }
  return false;
}

std::vector<GeneratedToken> Generation::accept(const Tokens& tokens) {
  std::vector<GeneratedToken> accepted;
  for (size_t at = 0; at < tokens.size(); ++at) {
    Slot& slot = slots_[at % slots_.size()];
    if (!unread(slot).empty()) {
      stepper_.replace_token(static_cast<int64_t>(at), request_.prompts[slot.prompt][slot.read++]);
      continue;
    }
    if (slot.remaining == 0) continue;
    if (tokens[at] < 0)
      fail(Code::invalid_model, Remedy{"check its weights, or try a higher precision"}, "the model's logits are NaN");
    accepted.push_back({slot.prompt, tokens[at]});
    slot.remaining = std::ranges::count(request_.stop_tokens, tokens[at]) > 0 ? 0 : slot.remaining - 1;
  }
  return accepted;
}

int64_t Generation::remaining() const {
  int64_t most = 0;
  for (const Slot& slot : slots_) most = std::max(most, slot.remaining);
  return most;
}

std::optional<std::vector<GeneratedToken>> Generation::next() {
  if (remaining() == 0) {
    if (waiting_.empty()) return std::nullopt;
    begin_batch();
  }
  if (read_chunk()) return std::vector<GeneratedToken>();
  // A GPU takes its next steps while the caller handles these tokens.
  const bool runs_ahead = stepper_.decoder().for_few_tokens->device().id().kind != Device::Kind::cpu;
  if (!std::exchange(has_sampled_, true)) {
    stepper_.sample_first();
  } else if (!runs_ahead) {
    stepper_.decode(1);
  }
  std::vector<GeneratedToken> tokens = accept(stepper_.fetch());
  if (runs_ahead && remaining() > 0) {
    const bool is_reading = std::ranges::any_of(slots_, [&](const Slot& slot) { return !unread(slot).empty(); });
    stepper_.decode(static_cast<int>(std::min<int64_t>(remaining(), is_reading ? 1 : Stepper::most_steps)));
  }
  return tokens;
}

}  // namespace ingot::generation
