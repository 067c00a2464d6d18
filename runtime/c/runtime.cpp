#include "runtime/c/values.hpp"
#include "tombola/stats.hpp"

using namespace tombola;
using namespace tombola::c;

namespace {

static_assert(TOMBOLA_HISTOGRAM_BUCKETS == Histogram::bucket_count);

RuntimeOptions read_options(const tombola_runtime_options* theirs) {
  if (theirs == nullptr) return {};
  const tombola_runtime_options given = read("options", theirs);
  const std::int64_t level = std::int64_t{given.log_level} - TOMBOLA_LOG_DEBUG;
  RuntimeOptions options{.isa = given.scalar != 0 ? Isa::scalar : Isa::automatic,
                         .log_level = enumerator("log_level", level, LogLevel::error),
                         .trace_spans = given.trace_spans};
  if (given.workers != 0) options.workers = given.workers == TOMBOLA_NO_WORKERS ? 0 : given.workers;
  if (given.log != nullptr) {
    options.log = [given](LogLevel severity, std::string_view message) {
      given.log(given.log_context, static_cast<std::int32_t>(severity) + TOMBOLA_LOG_DEBUG,
                std::string(message).c_str());
    };
  }
  return options;
}

tombola_histogram copy_of(const Histogram& histogram) {
  tombola_histogram copy{.count = histogram.count, .sum_ns = histogram.sum_ns};
  std::ranges::copy(histogram.buckets, copy.buckets);
  return copy;
}

const Runtime& of(const tombola_runtime* runtime) { return usable("runtime", runtime).runtime; }

}  // namespace

tombola_code tombola_runtime_create(const tombola_runtime_options* options,
                                    tombola_runtime** runtime) {
  return serve([&] {
    tombola_runtime*& made = cleared("runtime", runtime);
    made = new tombola_runtime{must(Runtime::create(read_options(options)))};
  });
}

void tombola_runtime_destroy(tombola_runtime* runtime) { delete runtime; }

tombola_code tombola_runtime_workers(const tombola_runtime* runtime, int32_t* workers) {
  return serve([&] { required("workers", workers) = of(runtime).workers(); });
}

tombola_code tombola_runtime_stats(const tombola_runtime* runtime, tombola_stats* stats) {
  return serve([&] {
    const Stats ours = of(runtime).stats();
    Output("stats", stats)
        .write({.host_blocked_ns = ours.host_blocked_ns,
                .steps = ours.steps,
                .rows = ours.rows,
                .tokens = ours.tokens,
                .late_plans = ours.late_plans,
                .refusals = ours.refusals,
                .failed_rows = ours.failed_rows,
                .live_sequences = ours.live_sequences,
                .admission = copy_of(ours.admission),
                .plan = copy_of(ours.plan),
                .queue_wait = copy_of(ours.queue_wait),
                .draw = copy_of(ours.draw)});
  });
}

tombola_code tombola_runtime_prometheus_text(const tombola_runtime* runtime,
                                             tombola_buffer** text) {
  return serve([&] {
    tombola_buffer*& made = cleared("text", text);
    made = new tombola_buffer{prometheus_text(of(runtime).stats())};
  });
}

tombola_code tombola_runtime_trace_json(const tombola_runtime* runtime, tombola_buffer** json) {
  return serve([&] {
    tombola_buffer*& made = cleared("json", json);
    made = new tombola_buffer{must(of(runtime).trace_json())};
  });
}
