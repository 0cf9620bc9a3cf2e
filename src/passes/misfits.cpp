#include "passes/misfits.h"

#include <mutex>

#include "base/error.h"
#include "base/parallel.h"
#include "passes/critic.h"
#include "passes/drowning.h"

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

}  // namespace

Misfits find_misfits(const Graph& graph, const Options& options) {
  const std::vector<Take> takes = plan_takes(graph, options.typical_sizes);
  std::vector<Review> reviews = review_each(graph, takes, options.reporter);
  std::string unsuitable;
  Misfits all;
  for (size_t at = 0; at < takes.size(); ++at) {
    Review& review = reviews[at];
    for (const std::string& failure : review.failures) {
      options.reporter.verbose("not rehearsed on {}: {}", takes[at].name, failure);
    }
    if (excuse_drowned(graph, reviews[0], review) && unsuitable.empty()) unsuitable = takes[at].name;
    all.reasons.insert(review.misfits.reasons.begin(), review.misfits.reasons.end());
    all.sums.merge(review.misfits.sums);
  }
  if (!unsuitable.empty()) {
    options.reporter.info("by its biases the model is not made for {}; if it is to get such data, use bf16",
                          unsuitable);
  }
  return all;
}

}  // namespace ingot::passes
