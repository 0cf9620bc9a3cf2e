#include <ingot/generator.h>

#include "api/devices.h"
#include "api/exclusive.h"
#include "calibrate/check_options.h"
#include "engine/gate.h"
#include "generate/generation.h"

namespace ingot {
namespace {

void check_generator_options(const GeneratorOptions& options) {
  constexpr int64_t longest = 1 << 24, most_batch = 1 << 12;
  if (options.max_length < 2 || options.max_length > longest) {
    fail(Code::invalid_argument, "max_length is {}, not from 2 to {}", options.max_length, longest);
  }
  if (options.max_batch < 1 || options.max_batch > most_batch) {
    fail(Code::invalid_argument, "max_batch is {}, not from 1 to {}", options.max_batch, most_batch);
  }
  if (options.prompt_chunk < 1)
    fail(Code::invalid_argument, "prompt_chunk is {}, not at least 1", options.prompt_chunk);
  const BuildOptions& build = options.build;
  if (build.precision < Precision::fp32 || build.precision > Precision::bf16) {
    fail(Code::invalid_argument, Remedy{"use fp32, tf32, fp16 or bf16, and quantise the weights alone"},
         "a generator does not quantise activations");
  }
  if (!build.shapes.empty() || !build.io_types.empty() || build.max_error || calibration::has_data(build.calibration)) {
    fail(Code::invalid_argument, "a generator takes no shapes, types of inputs, calibration or bound on the error");
  }
  if (build.streams < 1 || !(build.time_limit.value_or(0) >= 0)) {
    fail(Code::invalid_argument, "the number of streams must be positive, and the time limit not negative");
  }
}

}  // namespace

struct Generator::State {
  generation::Stepper stepper;
  Device device;
  int threads;
  std::optional<generation::Generation> generation;
  std::atomic_flag is_entered;

  State(generation::Decoder decoder, const std::shared_ptr<DeviceHandle>& device, int threads)
      : stepper(std::move(decoder), device, threads), device(device->id()), threads(threads) {}

  /// A request that has failed is over.
  std::optional<std::vector<GeneratedToken>> next() {
    try {
      return generation ? generation->next() : std::nullopt;
    } catch (...) {
      generation.reset();
      throw;
    }
  }
};

Generator::Generator(const std::string& path, const GeneratorOptions& options) {
  gated([&] {
    check_generator_options(options);
    const Reporter reporter = make_reporter(options.build.logger, options.build.progress);
    const ChosenDevice chosen = device_for_build(options.build.device);
    reporter.info("device: {}", chosen.text());
    const generation::ModelFiles files = generation::read_model_files(path);
    calibration::check_options(files.decoder, options.build);
    state_ = make_gated<State>(generation::compile_decoder(files, options, chosen.device, reporter), chosen.device,
                               options.threads);
  });
}

Device Generator::device() const noexcept {
  return state_->device;
}

int64_t Generator::max_length() const noexcept {
  return state_->stepper.decoder().capacity;
}

bool Generator::updates_in_place() const noexcept {
  return state_->stepper.decoder().is_in_place;
}

void Generator::start(const GenerationRequest& request) {
  gated([&] {
    const Exclusive exclusive(state_->is_entered, "generator");
    state_->generation.emplace(state_->stepper, request, state_->threads);
  });
}

std::optional<std::vector<GeneratedToken>> Generator::next() {
  return gated([&] {
    const Exclusive exclusive(state_->is_entered, "generator");
    return state_->next();
  });
}

std::vector<Tokens> Generator::generate(const GenerationRequest& request,
                                        const std::function<bool(const GeneratedToken&)>& on_token) {
  // The gate is passed for each step, so that the process can exit during a long request.
  const Exclusive exclusive(state_->is_entered, "generator");
  gated([&] { state_->generation.emplace(state_->stepper, request, state_->threads); });
  std::vector<Tokens> results(request.prompts.size());
  while (const std::optional<std::vector<GeneratedToken>> tokens = gated([&] { return state_->next(); })) {
    for (const GeneratedToken& token : *tokens) {
      results[token.prompt].push_back(token.id);
      if (!on_token || on_token(token)) continue;
      state_->generation.reset();
      return results;
    }
  }
  return results;
}

}  // namespace ingot
