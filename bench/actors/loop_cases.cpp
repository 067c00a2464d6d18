// The time between tokens, as the reader of a generator sees it.

#include <atomic>
#include <future>
#include <map>
#include <optional>
#include <semaphore>
#include <string>

#include "bench/actors/cases.hpp"
#include "bench/timing.hpp"
#include "tombola/generator.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::bench {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

/// At each end of a run the batch is not full.
constexpr std::size_t ragged_tokens = 6;

struct Load {
  std::string case_name;
  std::int32_t batch = 64;
  std::int32_t tokens = 60;
  microseconds forward_time{5000};
  bool half_batches = false;
  std::optional<Request> intruder;  ///< Submitted again whenever it ends.
};

struct Served {
  std::vector<double> gaps_us;
  std::vector<Token> first_tokens;  ///< Of the first request.
  std::int32_t intruders = 0;       ///< That ran to their end.
};

Request request_of(const Load& load, std::int32_t row) {
  Request request = case_request(load.case_name, standard_vocabulary, row);
  if (request.prompt.empty()) request.prompt = {row};
  request.params.max_tokens = load.tokens;
  return request;
}

/// Submits copies of a request from a thread of its own. On the reader's thread, copying a long
/// prompt would delay the reading of other requests' tokens, and count as the generator's doing.
class Client {
 public:
  Client(Generator& generator, const Request& request)
      : thread_(std::async(std::launch::async, [this, &generator, &request] {
          for (orders_.acquire(); !stopped_; orders_.acquire()) value_of(generator.submit(request));
        })) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { stop(); }

  void submit() { orders_.release(); }

  /// Throws if a request was refused.
  void finish() {
    stop();
    thread_.get();
  }

 private:
  void stop() {
    stopped_ = true;
    orders_.release();
  }

  std::counting_semaphore<> orders_{0};
  std::atomic<bool> stopped_ = false;
  std::future<void> thread_;
};

Served serve(const Load& load, const Runtime& runtime) {
  const auto model = value_of(SimulatedModel::create(
      {.shape = RowShape::confident, .forward_time = load.forward_time, .max_sequences = 257}));
  // The batch fills at once, and an intruder's prompt takes several passes.
  const std::int32_t batch_tokens = load.intruder ? 16'384 : limits::max_history;
  Generator generator = value_of(Generator::create(runtime, *model,
                                                   {.vocabulary = {.size = standard_vocabulary},
                                                    .max_sequences = load.batch + 1,
                                                    .max_batch_sequences = load.batch + 1,
                                                    .max_batch_tokens = batch_tokens,
                                                    .half_batches = load.half_batches}));
  std::vector<Request> requests(load.batch);
  for (std::int32_t row = 0; row < load.batch; ++row) requests[row] = request_of(load, row);
  std::map<SequenceId, std::vector<Clock::time_point>> arrivals;
  for (Request& request : requests) {
    arrivals[value_of(generator.submit(std::move(request))).sequence].reserve(load.tokens);
  }
  std::optional<Client> client;
  if (load.intruder) client.emplace(generator, *load.intruder).submit();

  Served served;
  std::vector<Event> events;
  for (std::int32_t running = load.batch; running > 0;) {
    generator.receive(events, std::chrono::minutes(1));
    const Clock::time_point now = Clock::now();
    require(!events.empty(), "the generator is stuck");
    for (const Event& event : events) {
      require(event.status);
      const auto measured = arrivals.find(event.sequence);
      if (measured == arrivals.begin()) served.first_tokens.push_back(event.token.value());
      if (measured != arrivals.end()) measured->second.push_back(now);
      if (event.finish == Finish::none) continue;
      if (measured != arrivals.end()) {
        --running;
      } else {
        ++served.intruders;
        client.value().submit();
      }
    }
  }
  if (client) client->finish();
  for (const auto& [sequence, times] : arrivals) {
    for (std::size_t i = ragged_tokens; i + ragged_tokens < times.size(); ++i) {
      served.gaps_us.push_back(
          std::chrono::duration<double, std::micro>(times[i] - times[i - 1]).count());
    }
  }
  return served;
}

/// Each run must give its first request the tokens that it gets alone, with no threads.
Contender gap_quantile(const Load& load, const Runtime& runtime, double fraction) {
  const Load alone{load.case_name, /*batch=*/1, load.tokens, microseconds(0)};
  return [=, expected = serve(alone, value_of(Runtime::create({.workers = 0}))).first_tokens] {
    const Served served = serve(load, runtime);
    require(served.first_tokens == expected, "the tokens differ from those of the request alone");
    require(!load.intruder || served.intruders > 1, "the long requests did not get to decode");
    return quantile(served.gaps_us, fraction);
  };
}

void compare(Cell& cell, const Load& ours, const Load& peer, double fraction, int rounds) {
  const Runtime runtime = value_of(Runtime::create());
  const std::vector<double> medians = interleaved_medians(
      {gap_quantile(ours, runtime, fraction), gap_quantile(peer, runtime, fraction)},
      {.warm_up = 0, .timed = rounds});
  cell.ours_us = medians[0];
  cell.peer_us = medians[1];
  cell.note += "; " + std::to_string(runtime.workers()) + " workers";
}

/// Only the token that it repeats is allowed, or DRY would end the loop at the first pick.
Request looping_request() {
  Request request{case_params("dry"), looping_history(131'072)};
  request.params.allowed_token_ids = std::vector{request.prompt.front()};
  request.params.max_tokens = 16;
  return request;
}

}  // namespace

void overlap_cell(Run& run) {
  run.cell({.case_name = "overlap", .batch = 64}, [&](Cell& cell) {
    cell.note = "a step with dry, and a 5 ms pass";
    compare(cell, {"dry"}, {"top_k"}, 0.5, run.quick() ? 3 : 5);
    cell.peer = "top_k with no history";
    cell.target = at_most(*cell.ours_us, 1.05, *cell.peer_us, "the peer");
  });
}

void isolation_cell(Run& run) {
  run.cell({.case_name = "isolation", .batch = 63}, [&](Cell& cell) {
    const Load plain{.case_name = "top_k", .batch = 63, .tokens = run.quick() ? 200 : 300};
    Load disturbed = plain;
    disturbed.intruder = looping_request();
    cell.note = "p99 between tokens, beside looping 131,072-token DRY requests";
    // All rows of a step arrive together, so a run's p99 is only its third slowest step.
    compare(cell, disturbed, plain, 0.99, run.quick() ? 3 : 9);
    cell.peer = "the same requests alone";
    cell.target = at_most(*cell.ours_us, 1.05, *cell.peer_us, "the peer");
  });
}

void half_batch_cells(Run& run) {
  if (run.quick()) return;
  struct Variant {
    const char* name;
    microseconds whole_pass;
    microseconds half_pass;
  };
  // A pass that is bound by reading the weights takes as long for half of the rows.
  for (const Variant& variant :
       {Variant{"halves_5ms", microseconds(5000), microseconds(5000)},
        Variant{"halves_1ms", microseconds(1000), microseconds(1000)},
        Variant{"halves_per_row", microseconds(5000), microseconds(2500)}}) {
    for (const std::int32_t batch : {64, 256}) {
      run.cell({.case_name = variant.name, .batch = batch}, [&](Cell& cell) {
        cell.note = "between tokens, top_p; a pass takes " +
                    std::to_string(variant.whole_pass.count()) + " us, or " +
                    std::to_string(variant.half_pass.count()) + " for half of the rows";
        compare(cell, {"top_p", batch, 36, variant.half_pass, /*half_batches=*/true},
                {"top_p", batch, 36, variant.whole_pass}, 0.5, 1);
        cell.peer = "whole batches";
      });
    }
  }
}

}  // namespace tombola::bench
