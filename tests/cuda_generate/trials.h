#pragma once

#include <deque>

#include "cuda_shim/shim.h"

namespace ingot::test {

/// Collects steps with the oracle's results, then runs every tactic of each through the shim in one compilation.
class Trials {
 public:
  /// Lowers a graph for CUDA. The first run's sizes are the typical ones.
  void add(const std::string& label, const Graph& graph, const std::vector<std::vector<Tensor>>& runs,
           double tolerance);
  /// From the text form, with random inputs. Each run gives the values of the sizes, in order of appearance.
  void add(const std::string& text, const std::vector<Shape>& runs = {{}});
  void add_with(const std::string& text, const std::vector<Tensor>& inputs);

  /// Also makes the recipes that a GPU with one multiprocessor would get, for which a small tensor is a large one.
  bool tries_small_gpu = true;
  bool tries_best_guess_only = false;
  int multiprocessors = cuda_target().multiprocessors;

  const std::vector<cuda::Recipe>& recipes() const { return recipes_; }
  bool has_tactic(const std::string& prefix) const;
  bool has_source(const std::string& words) const;
  /// Fails the test where a result differs.
  void check(bool prefers_wide = false) const;

 private:
  struct Trial {
    std::string label;
    const Step* step;
    Sizes sizes;
    std::vector<Tensor> before;
    std::vector<Tensor> after;
    double tolerance;
    std::vector<size_t> recipes;
  };

  std::vector<size_t> add_recipes(Step step, const Sizes& typical);

  std::deque<Program> programs_;
  std::vector<Trial> trials_;
  std::vector<cuda::Recipe> recipes_;
  std::vector<std::string> tactics_;  // Of each recipe.
};

}  // namespace ingot::test
