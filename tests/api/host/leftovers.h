#pragma once

#include <cstdlib>

#include "networks.h"

namespace example {

/// An engine, and a context with a run in flight, for a global variable.
class Leftovers {
 public:
  Leftovers() = default;
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;
  ~Leftovers() { release(); }  // NOLINT(bugprone-exception-escape)

  /// Returns a result of the engine.
  ingot::Tensor fill(bool lasts_until_exit = true) {
    lasts_until_exit_ = lasts_until_exit;
    engine_ = ingot::build(tiny_transformer(), quick_options());
    context_ = engine_->create_context();
    context_->bind("image", ingot::TensorView::of(inputs_.at("image")));
    context_->enqueue();
    return run();
  }

  const ingot::Engine& engine() const { return engine_.value(); }
  ingot::Tensor run() const { return engine().run(inputs_).at("y"); }

  /// Ends the process with status 1 if the engine still runs during the exit, or no longer does before it.
  void release() {
    if (engine_ && is_refused() != lasts_until_exit_) std::_Exit(1);
    engine_.reset();
    context_.reset();
  }

 private:
  bool is_refused() const {
    try {
      run();
      return false;
    } catch (const ingot::Error& error) {
      return error.code() == ingot::Error::Code::shutting_down;
    }
  }

  Tensors inputs_ = tiny_image(0);
  std::optional<ingot::Engine> engine_;
  std::optional<ingot::Context> context_;
  bool lasts_until_exit_ = true;
};

}  // namespace example
