#include "cli/simulate/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

namespace tombola::cli {
namespace {

void print_time(double us) {
  if (us < 1000) {
    std::printf(" %8.1f us", us);
  } else {
    std::printf(" %8.2f ms", us / 1000);
  }
}

void print_percentiles(const std::string& label, std::vector<double> samples_us) {
  if (samples_us.empty()) return;
  std::ranges::sort(samples_us);
  std::printf("  %-38s", label.c_str());
  for (const std::size_t percent : {50, 90, 99}) {
    print_time(samples_us[(samples_us.size() - 1) * percent / 100]);
  }
  std::printf("\n");
}

void print_share(const char* label, double us, double total_us) {
  std::printf("  %-38s", label);
  print_time(us);
  std::printf(" %9.1f%%\n", 100 * us / total_us);
}

struct PassTimes {
  double forward_us = 0;
  std::int64_t rows = 0;
  std::int32_t most_rows = 0;
  std::vector<double> gaps_us;
  std::vector<double> full_gaps_us;  ///< Those that follow a pass of `most_rows`.
};

PassTimes add_up(std::span<const SimulatedPass> passes) {
  PassTimes times;
  times.most_rows = std::ranges::max(passes, {}, &SimulatedPass::rows).rows;
  for (std::size_t i = 0; i < passes.size(); ++i) {
    times.forward_us += static_cast<double>(passes[i].end_ns - passes[i].start_ns) / 1000;
    if (i + 1 == passes.size()) break;
    const double gap_us = static_cast<double>(passes[i + 1].start_ns - passes[i].end_ns) / 1000;
    times.rows += passes[i].rows;
    times.gaps_us.push_back(gap_us);
    if (passes[i].rows == times.most_rows) times.full_gaps_us.push_back(gap_us);
  }
  return times;
}

void print_passes(std::span<const SimulatedPass> passes, bool on_device) {
  const PassTimes times = add_up(passes);
  const std::string idle = on_device ? "device idle" : "model idle";
  print_percentiles(idle + " between passes", times.gaps_us);
  print_percentiles(idle + " after a pass of " + std::to_string(times.most_rows) + " rows",
                    times.full_gaps_us);

  const double between_us = std::accumulate(times.gaps_us.begin(), times.gaps_us.end(), 0.0);
  const double total_us = times.forward_us + between_us;
  std::printf("\nWhere the time went, over %zu passes\n", passes.size());
  print_share("forward passes, with plans beside them", times.forward_us, total_us);
  print_share("draws and scheduling", between_us, total_us);
  if (times.rows == 0) return;
  std::printf("  %-38s", "  for each token");
  print_time(between_us / static_cast<double>(times.rows));
  std::printf("\n");
}

}  // namespace

void print_report(const Tally& tally, std::span<const SimulatedPass> passes, bool on_device) {
  std::printf("\n%.0f tokens/s: %" PRId64 " tokens for %d requests in %.2f s, %d failed\n",
              tally.tokens_per_s(), tally.tokens, tally.finished, tally.elapsed_s, tally.failed);
  std::printf("\n%-40s%12s%12s%12s\n", "Latency", "p50", "p90", "p99");
  print_percentiles("submit", tally.submit_us);
  print_percentiles("first token", tally.first_token_us);
  print_percentiles("between tokens", tally.next_token_us);
  if (passes.size() > 1) print_passes(passes, on_device);
  std::printf("\nToken checksum %016" PRIx64 ", the same for any device, batch and workers\n",
              tally.checksum);
}

}  // namespace tombola::cli
