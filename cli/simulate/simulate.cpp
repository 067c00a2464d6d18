#include "cli/simulate/simulate.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <unordered_map>

#include "cli/exit_status.hpp"
#include "cli/simulate/progress.hpp"
#include "cli/simulate/report.hpp"
#include "cli/simulate/requests.hpp"
#include "cli/trace_file.hpp"
#include "tombola/generator.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::cli {
namespace {

using Clock = std::chrono::steady_clock;

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message);
  return *std::move(result);
}

double us_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double, std::micro>(end - start).count();
}

/// As many clients as the batch has room for, each of which sends a request when its last one ends.
class Clients {
 public:
  Clients(const SimulateOptions& options, std::int32_t vocabulary_size, Generator& generator)
      : options_(options),
        vocabulary_size_(vocabulary_size),
        generator_(generator),
        progress_(options.requests) {}

  Tally run() {
    const Clock::time_point start = Clock::now();
    std::vector<Event> events;
    while (tally_.finished < options_.requests) {
      const bool can_send = sent_ < options_.requests && std::ssize(waiting_) < options_.batch;
      if (can_send) send();
      generator_.receive(events, std::chrono::milliseconds(can_send ? 0 : 50));
      const Clock::time_point now = Clock::now();
      for (const Event& event : events) take(event, now);
      tally_.elapsed_s = us_between(start, now) / 1e6;
      progress_.show(tally_);
    }
    return tally_;
  }

 private:
  struct Client {
    std::int32_t request = 0;
    std::string_view case_name;
    Clock::time_point last_heard;
    std::uint64_t hash = 0;
    bool has_token = false;
  };

  void send() {
    SimulatedRequest next = make_request(options_, vocabulary_size_, sent_);
    const Clock::time_point start = Clock::now();
    const SequenceId sequence = value_of(generator_.submit(std::move(next.request))).sequence;
    tally_.submit_us.push_back(us_between(start, Clock::now()));
    waiting_[sequence] = {sent_, next.case_name, start, static_cast<std::uint64_t>(sent_)};
    ++sent_;
  }

  void take(const Event& event, Clock::time_point now) {
    Client& client = waiting_.at(event.sequence);
    if (event.token) {
      (client.has_token ? tally_.next_token_us : tally_.first_token_us)
          .push_back(us_between(client.last_heard, now));
      client.last_heard = now;
      client.has_token = true;
      client.hash = (client.hash ^ static_cast<std::uint64_t>(*event.token)) * fnv_prime;
      ++tally_.tokens;
      progress_.add_text(client.request, client.case_name, event.text);
    }
    if (event.finish == Finish::none) return;
    if (event.finish == Finish::error) {
      std::fprintf(stderr, "request %d: %s\n", client.request, event.status.message.c_str());
      ++tally_.failed;
    }
    ++tally_.finished;
    tally_.checksum += client.hash;
    progress_.end_request(client.request);
    waiting_.erase(event.sequence);
  }

  static constexpr std::uint64_t fnv_prime = 0x100000001B3;

  const SimulateOptions& options_;
  std::int32_t vocabulary_size_;
  Generator& generator_;
  Progress progress_;
  std::unordered_map<SequenceId, Client> waiting_;
  std::int32_t sent_ = 0;
  Tally tally_;
};

Tally serve(const SimulateOptions& options, const Runtime& runtime, SimulatedModel& model,
            std::optional<std::int32_t> cuda_device) {
  // Several prompts a pass, so that the batch is full before the first request ends.
  const std::int32_t batch_tokens = options.batch + 8 * options.history.value_or(512);
  GeneratorOptions settings{.vocabulary = model.vocabulary(),
                            .max_sequences = options.batch,
                            .max_batch_sequences = options.batch,
                            .max_batch_tokens = batch_tokens,
                            .cuda_device = cuda_device,
                            .half_batches = options.half_batches};
  const std::int32_t vocabulary_size = settings.vocabulary.size;
  Generator generator = value_of(Generator::create(runtime, model, std::move(settings)));

  std::printf("Model:    simulated on %s, a vocabulary of %d, %g ms a pass\n",
              cuda_device ? "the GPU" : "the CPU", vocabulary_size, options.forward_ms);
  std::printf("Load:     %d requests, %d at a time, %s parameters\n", options.requests,
              options.batch, options.case_name.c_str());
  std::printf("Workers:  %d\n\n", runtime.workers());
  return Clients(options, vocabulary_size, generator).run();
}

}  // namespace

int run_simulate(const SimulateOptions& options) {
  if (std::isnan(options.forward_ms)) {  // It is neither above nor below the parser's range.
    std::fprintf(stderr, "--forward-ms: must be a number\n");
    return exit_wrong_call;
  }
  const TraceFile trace(options.trace);
  if (const Status status = trace.check(); !status.ok()) {
    std::fprintf(stderr, "%s\n", status.message.c_str());
    return exit_wrong_call;
  }
  SimulatedOptions settings{
      .forward_time = std::chrono::microseconds(std::llround(options.forward_ms * 1000)),
      .max_sequences = options.batch};
  if (options.device == "cuda") settings.cuda_device = 0;
  const auto model = value_of(SimulatedModel::create(settings));
  const Runtime runtime =
      value_of(Runtime::create({.workers = options.workers, .trace_spans = trace.spans()}));
  const Tally tally = serve(options, runtime, *model, settings.cuda_device);
  print_report(tally, value_of(model->take_passes()), settings.cuda_device.has_value());
  if (const Status status = trace.write(runtime); !status.ok())
    throw std::runtime_error(status.message);
  return tally.failed == 0 ? exit_ok : exit_failed;
}

}  // namespace tombola::cli
