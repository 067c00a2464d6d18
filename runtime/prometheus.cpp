#include <string_view>

#include "tombola/stats.hpp"

namespace tombola {
namespace {

/// Without floating point, so that no digit is lost and the host's locale has no say.
std::string seconds(std::uint64_t ns) {
  constexpr std::uint64_t ns_per_s = 1'000'000'000;
  std::string text = std::to_string(ns / ns_per_s) + ".";
  text += std::to_string(ns_per_s + ns % ns_per_s).substr(1);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

class Page {
 public:
  std::string text;

  void single(const char* type, const char* name, const char* help, const std::string& value) {
    describe(type, name, help);
    sample(name, "", value);
  }

  void counter(const char* name, const char* help, std::uint64_t value) {
    single("counter", name, help, std::to_string(value));
  }

  void histogram(const char* name, const char* help, const Histogram& histogram) {
    describe("histogram", name, help);
    std::uint64_t so_far = 0;
    for (std::size_t bucket = 0; bucket < Histogram::bucket_count; ++bucket) {
      so_far += histogram.buckets[bucket];
      const bool last = bucket + 1 == Histogram::bucket_count;
      const std::string bound = last ? "+Inf" : seconds(Histogram::bound_ns(bucket));
      sample(name, "_bucket{le=\"" + bound + "\"}", std::to_string(so_far));
    }
    sample(name, "_sum", seconds(histogram.sum_ns));
    sample(name, "_count", std::to_string(so_far));
  }

 private:
  void describe(const char* type, const char* name, const char* help) {
    text.append("# HELP tombola_").append(name).append(" ").append(help).append("\n");
    text.append("# TYPE tombola_").append(name).append(" ").append(type).append("\n");
  }

  void sample(const char* name, std::string_view suffix, const std::string& value) {
    text.append("tombola_").append(name).append(suffix).append(" ").append(value).append("\n");
  }
};

}  // namespace

std::string prometheus_text(const Stats& stats) {
  Page page;
  page.single("counter", "host_blocked_seconds_total", "Time that decode loops spent in Tombola.",
              seconds(stats.host_blocked_ns));
  page.counter("steps_total", "Steps begun.", stats.steps);
  page.counter("rows_total", "Rows answered.", stats.rows);
  page.counter("tokens_total", "Tokens drawn.", stats.tokens);
  page.counter("late_plans_total", "Rows whose plan was not ready for their step.",
               stats.late_plans);
  page.counter("refusals_total", "Requests, snapshots and steps turned down.", stats.refusals);
  page.counter("failed_rows_total", "Rows that ended with an error.", stats.failed_rows);
  page.single("gauge", "live_sequences", "Sequences that are open.",
              std::to_string(stats.live_sequences));
  page.histogram("admission_seconds", "Time to read one request's prompt.", stats.admission);
  page.histogram("plan_seconds", "Time to update one sequence's edits and mask.", stats.plan);
  page.histogram("queue_wait_seconds", "Time that work waited for a thread.", stats.queue_wait);
  page.histogram("draw_seconds",
                 "Time to draw a row or beam group on the CPU, or one step on a device.",
                 stats.draw);
  return std::move(page.text);
}

}  // namespace tombola
