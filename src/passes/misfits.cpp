#include "passes/misfits.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/data_type.h"
#include "base/parallel.h"
#include "passes/critic.h"
#include "rehearsal/rehearse.h"

namespace ingot::passes {
namespace {

/// A bias with this share in its layer's result counts, and it is drowned once the share is so many times smaller.
constexpr double share_that_counts = 1.0 / 8;
constexpr double drowning = 16;
constexpr int64_t fewest_drowned_biases = 8;

/// Training sizes biases to the signal that they meet. So data that drowns them is not what the model is made for.
bool is_too_loud(const Review& review, const Review& standard) {
  const auto is_drowned = [&](const auto& entry) {
    const auto& [layer, share] = entry;
    const auto here = review.shares_of_biases.find(layer);
    return share >= share_that_counts && here != review.shares_of_biases.end() && here->second * drowning < share;
  };
  return std::ranges::count_if(standard.shares_of_biases, is_drowned) >= fewest_drowned_biases;
}

std::vector<Review> review_each_kind(const Graph& graph, const Options& options) {
  const bool takes_floats = std::ranges::any_of(graph.inputs(), [](Value input) { return is_float(input.element()); });
  std::vector<Review> reviews(takes_floats ? kinds_of_data.size() : 1);
  const int64_t rows = rehearsal::affordable_rows(graph, options.typical_sizes);
  options.reporter.verbose("rehearsing with up to {} rows a tensor", rows);

  std::mutex reporting;
  int64_t done = 0;
  bool is_cancelled = false;
  const auto report = [&](int64_t finished) {
    const std::lock_guard lock(reporting);
    if (std::exchange(is_cancelled, true)) fail(Code::cancelled, "cancelled while rehearsing");
    options.reporter.progress("rehearsing", done += finished, std::ssize(reviews));
    is_cancelled = false;  // Unless that threw.
  };
  run_in_parallel(std::ssize(reviews), [&](int64_t kind) {
    reviews[kind] = review(graph, kinds_of_data[kind], options.typical_sizes, rows, [&] { report(0); });
    report(1);
  });
  return reviews;
}

}  // namespace

Misfits find_misfits(const Graph& graph, const Options& options) {
  std::vector<Review> reviews = review_each_kind(graph, options);
  Misfits all;
  for (size_t kind = 0; kind < reviews.size(); ++kind) {
    Review& review = reviews[kind];
    const std::string_view data = kinds_of_data[kind].name;
    if (is_too_loud(review, reviews[0])) {
      if (std::ranges::any_of(review.misfits.reasons, [&](const auto& misfit) {
            return is_heavy(misfit.first.node()) && !all.has(misfit.first);
          })) {
        options.reporter.info("by its biases the model is not made for {}; if it is to get them, use bf16", data);
      }
      continue;
    }
    for (const std::string& failure : review.failures)
      options.reporter.verbose("not rehearsed on {}: {}", data, failure);
    all.reasons.merge(review.misfits.reasons);
    all.sums.merge(review.misfits.sums);
  }
  return all;
}

}  // namespace ingot::passes
