#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace tombola {

/// Durations, in buckets that double from 1 µs to about 4 s.
struct Histogram {
  static constexpr std::size_t bucket_count = 24;

  /// The longest duration in a bucket. The last bucket has no bound.
  static constexpr std::uint64_t bound_ns(std::size_t bucket) {
    return std::uint64_t{1000} << bucket;
  }

  std::uint64_t count = 0;  ///< The sum of `buckets`.
  std::uint64_t sum_ns = 0;
  std::array<std::uint64_t, bucket_count> buckets{};  ///< Not cumulative.
};

/// Totals over every `Sampler` and `Generator` of a runtime, since it was made. All but
/// `live_sequences` only grow. docs/observability.md says exactly what each one counts.
struct Stats {
  /// Time that decode loops spent in our calls, and so not in their model.
  std::uint64_t host_blocked_ns = 0;

  std::uint64_t steps = 0;
  std::uint64_t rows = 0;
  std::uint64_t tokens = 0;
  std::uint64_t late_plans = 0;   ///< Rows whose plan was not ready when their step came.
  std::uint64_t refusals = 0;     ///< Requests, snapshots and whole steps that were turned down.
  std::uint64_t failed_rows = 0;  ///< Those that ended with an error other than `cancelled`.
  std::uint64_t live_sequences = 0;

  Histogram admission;   ///< Reading one request's prompt.
  Histogram plan;        ///< Bringing one sequence's edits and mask up to date.
  Histogram queue_wait;  ///< From when work is left for the actors until a thread begins it.
  Histogram draw;        ///< A row or beam group on the CPU, or one step on a device.
};

/// In Prometheus's text exposition format, with names that begin with `tombola_`.
std::string prometheus_text(const Stats& stats);

}  // namespace tombola
