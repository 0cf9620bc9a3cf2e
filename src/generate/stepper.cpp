#include "generate/stepper.h"

#include <algorithm>

#include "base/hash.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot::generation {

Binding Stepper::Slotted::slots(int64_t first, int64_t count) const {
  Binding binding = {static_cast<std::byte*>(memory.get()) + first * byte_count(type, shape), shape};
  binding.shape[0] = count;
  return binding;
}

Stepper::Stepper(Decoder decoder, std::shared_ptr<DeviceHandle> device, int threads)
    : decoder_(std::move(decoder)),
      device_(std::move(device)),
      threads_(threads),
      queue_(device_->create_queue(1)),
      few_tokens_(decoder_.for_few_tokens, threads) {
  if (decoder_.for_many_tokens != decoder_.for_few_tokens)
    many_tokens_ = std::make_unique<Executor>(decoder_.for_many_tokens, threads);
  if (const QueueScope scope(*queue_); queue_->native_stream() != nullptr) stream_ = queue_->native_stream();
  for (Slotted* vector : {&tokens_, &held_, &ends_}) reserve(*vector, DataType::int64, {1});
  reserve(seeds_, DataType::uint64, {1});
  reserve(settings_, DataType::float32, {2});
  history_ = device_->allocate(most_steps * history_pitch() * sizeof(int32_t));
  reserve(logits_, decoder_.logits().element, {1, decoder_.vocabulary()});
  for (size_t output = 2; const CachePair& cache : decoder_.caches) {
    const Type& type = decoder_.program().buffers[decoder_.program().outputs[output++]].type;
    const std::optional<Shape> shape =
        type.shape.size() != 4
            ? std::nullopt
            : static_shape({1, type.shape[1], decoder_.caches_grow ? decoder_.capacity : type.shape[2], type.shape[3]});
    if (!shape)
      fail(Code::unsupported, "the cache {} has the open shape {}", quote(cache.output), shape_text(type.shape));
    Slotted& slotted = state_[cache.input];
    reserve(slotted, type.element, *shape);
    // Attention that is not ours gives the unwritten rows a weight of 0, which would not hide a NaN.
    if (!decoder_.is_in_place)
      copy(slotted.memory.get(), std::vector<char>(slotted.capacity).data(), slotted.capacity,
           Queue::Direction::to_device);
  }
}

Stepper::~Stepper() {
  try {
    const QueueScope scope(*queue_);
    queue_->wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing any more.
  }
}

void Stepper::reserve(Slotted& slotted, DataType type, Shape shape) {
  const size_t bytes = byte_count(type, {decoder_.most_batch, element_count(shape)});
  if (!slotted.memory || bytes > slotted.capacity)
    slotted = {device_->allocate(std::max<size_t>(bytes, 1)), type, {}, bytes};
  slotted.shape = std::move(shape);
}

void Stepper::copy(void* to, const void* from, size_t bytes, Queue::Direction direction) {
  const QueueScope scope(*queue_);
  queue_->copy(to, from, bytes, direction);
}

void Stepper::use_sampler(const GenerationRequest& request) {
  SamplerKind kind;
  if (request.temperature > 0 && request.top_k != 1) {
    kind = {false, request.top_k < decoder_.vocabulary() ? request.top_k : 0, request.top_p < 1};
  }
  if (kind != sampler_kind_) sampler_ = std::make_unique<Executor>(compile_sampler(decoder_, kind, device_), threads_);
  sampler_kind_ = kind;
  const float settings[] = {kind.is_greedy ? 1 : 1 / request.temperature, request.top_p};
  copy(settings_.memory.get(), settings, sizeof(settings), Queue::Direction::to_device);
}

void Stepper::begin(const GenerationRequest& request, std::span<const int64_t> rows, const Tensors& encoded) {
  // A request that was dropped may have left work, and its errors.
  for (Executor* executor : {&few_tokens_, &many_tokens()}) {
    try {
      executor->wait();
    } catch (const Error& error) {
      if (error.code() != Code::invalid_argument) throw;
    }
    executor->take_overflow();
  }
  slots_ = std::ssize(rows);
  grown_ = 0;
  use_sampler(request);
  std::vector<uint64_t> seeds;
  for (const int64_t row : rows) seeds.push_back(hash_combine(hash_combine(0, request.seed), row));
  copy(seeds_.memory.get(), seeds.data(), seeds.size() * sizeof(uint64_t), Queue::Direction::to_device);
  for (const auto& [name, tensor] : encoded) {
    Shape shape = tensor.shape();
    shape[0] = 1;
    reserve(state_[name], tensor.type(), shape);
    const size_t bytes = byte_count(tensor.type(), shape);
    for (int64_t slot = 0; slot < slots_; ++slot) {
      copy(state_[name].slots(slot, 1).data, static_cast<const std::byte*>(tensor.raw_data()) + rows[slot] * bytes,
           bytes, Queue::Direction::to_device);
    }
  }
}

void Stepper::bind_step(int64_t first, int64_t count, Binding tokens, Binding held) {
  const Program& program = decoder_.program();
  const int64_t added = tokens.shape[1];
  inputs_ = {std::move(tokens), std::move(held)};
  for (const int input : std::span(program.inputs).subspan(2)) {
    const std::string& name = program.buffers[input].name;
    inputs_.push_back(state_.at(name).slots(first, count));
    if (decoder_.caches_grow && std::ranges::count(decoder_.caches, name, &CachePair::input) > 0)
      inputs_.back().shape[2] = grown_;
  }
  outputs_ = {logits_.slots(first, count), ends_.slots(first, count)};
  for (const CachePair& cache : decoder_.caches) outputs_.push_back(state_.at(cache.input).slots(first, count));
  grown_ += added;
}

void Stepper::read_prompts(int64_t first, int64_t count, int64_t held, std::span<const int64_t> tokens) {
  Tokens all_held(count, held);
  bind_step(first, count, {const_cast<int64_t*>(tokens.data()), {count, std::ssize(tokens) / count}, false},
            {all_held.data(), {count}, false});
  (std::ssize(tokens) > most_few_tokens ? many_tokens() : few_tokens_).enqueue(inputs_, outputs_, stream_);
}

void Stepper::replace_token(int64_t slot, int64_t token) {
  copy(tokens_.slots(slot, 1).data, &token, sizeof(token), Queue::Direction::to_device);
}

void Stepper::sample(int step) {
  const Binding inputs[] = {
      logits_.slots(0, slots_), ends_.slots(0, slots_), seeds_.slots(0, slots_), {settings_.memory.get(), {2}}};
  const Binding outputs[] = {tokens_.slots(0, slots_),
                             {static_cast<int32_t*>(history_.get()) + step * history_pitch(), {slots_}},
                             held_.slots(0, slots_)};
  sampler_->enqueue(inputs, outputs, stream_);
  sampled_ = step + 1;
}

Tokens Stepper::fetch() {
  std::vector<int32_t> history(sampled_ * history_pitch());
  {
    const QueueScope scope(*queue_);
    queue_->copy(history.data(), history_.get(), history.size() * sizeof(int32_t), Queue::Direction::to_host);
    queue_->wait();
  }
  for (Executor* executor : {&many_tokens(), &few_tokens_}) {
    if (const Step* step = executor->take_overflow()) {
      throw Error(Code::invalid_argument, "a value is too large for fp16", step->origin.text(),
                  "generate in bf16, or keep that layer in FP32 with --float-layer");
    }
    if (executor->has_fault() || !stream_) executor->wait();
  }
  Tokens tokens;
  for (int step = 0; step < sampled_; ++step)
    std::copy_n(&history[step * history_pitch()], slots_, std::back_inserter(tokens));
  return tokens;
}

void Stepper::sample_first() {
  sample(0);
}

void Stepper::decode(int steps) {
  for (int step = 0; step < steps; ++step) {
    if (step == 0 || decoder_.caches_grow)
      bind_step(0, slots_, {tokens_.memory.get(), {slots_, 1}}, held_.slots(0, slots_));
    few_tokens_.enqueue(inputs_, outputs_, stream_);
    sample(step);
  }
}

}  // namespace ingot::generation
