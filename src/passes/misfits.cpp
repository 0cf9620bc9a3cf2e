#include "passes/misfits.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/parallel.h"
#include "passes/critic.h"
#include "passes/measured_ranges.h"

namespace ingot::passes {
namespace {

std::vector<Review> review_each(const Graph& graph, const std::vector<Take>& takes, const Reporter& reporter) {
  std::vector<Review> reviews(takes.size());
  std::mutex reporting;
  int64_t done = 0;
  std::exception_ptr refusal;
  const auto report = [&](int64_t finished) {
    const std::lock_guard lock(reporting);
    if (refusal) std::rethrow_exception(refusal);  // The host is not asked again.
    try {
      reporter.progress("rehearsing", done += finished, std::ssize(reviews));
    } catch (const Error&) {
      refusal = std::current_exception();
      throw;
    }
  };
  run_in_parallel(std::ssize(reviews), [&](int64_t at) {
    reviews[at] = review(graph, takes[at], [&] { report(0); });
    report(1);
  });
  return reviews;
}

void add_review(Misfits& all, const Take& take, const Review& review) {
  for (const auto& [value, reason] : review.misfits.reasons) {
    const bool is_new = all.reasons.try_emplace(value, reason).second;
    all.rest_on_a_guess |= is_new && take.guesses_loudness && is_heavy(value.node());
  }
  all.sums.insert(review.misfits.sums.begin(), review.misfits.sums.end());
  for (const auto& [value, peak] : review.peaks) {
    Swing& swing = all.swings[value];
    const double partway = review.peaks_partway.contains(value) ? review.peaks_partway.at(value) : 0;
    swing.loudest = std::max(swing.loudest, std::max(peak, partway) * take.headroom);
    if (peak > 0 && !take.is_silent) swing.faintest = std::min(swing.faintest, peak);
  }
}

}  // namespace

Misfits find_misfits(const Graph& graph, const Options& options) {
  const std::vector<Take> takes = plan_takes(graph, options);
  const std::vector<Review> reviews = review_each(graph, takes, options.reporter);
  Misfits all;
  add_measured_misfits(graph, options, all);
  for (size_t at = 0; at < takes.size(); ++at) {
    for (const std::string& failure : reviews[at].failures) {
      options.reporter.verbose("not rehearsed on {}: {}", takes[at].name, failure);
    }
    add_review(all, takes[at], reviews[at]);
  }
  return all;
}

}  // namespace ingot::passes
