// Keeps a generator full for a long time, and watches its memory.
// Usage: test-soak cpu REQUESTS VOCABULARY_SIZE | test-soak cuda SECONDS VOCABULARY_SIZE

#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <unordered_map>

#include "tests/generator/support.hpp"
#include "tests/reliability/scenario/random.hpp"
#include "tests/reliability/scenario/verdict.hpp"

#ifdef TOMBOLA_SOAK_CUDA
#include <cuda_runtime_api.h>
#endif

using namespace tombola;
using namespace tombola::testing;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kinds_of_request = 256;
constexpr std::int64_t laps = 10;
constexpr double megabyte = 1 << 20;

struct Footprint {
  double resident_mb = 0;   ///< Under full load.
  double idle_heap_mb = 0;  ///< With nothing in flight.
  double device_mb = 0;
};

double resident_mb() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * getpagesize() / megabyte;
}

double heap_mb() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / megabyte;
}

double device_mb() {
  std::size_t free = 0;
  std::size_t total = 0;
#ifdef TOMBOLA_SOAK_CUDA
  require(cudaMemGetInfo(&free, &total) == cudaSuccess, "the device answers");
#endif
  return static_cast<double>(total - free) / megabyte;
}

struct Kind {
  Request request;
  Outcome alone;
};

/// Always on the CPU, one at a time and with no threads.
std::vector<Kind> run_kinds_alone(SimulatedOptions shape) {
  shape.cuda_device.reset();
  const auto model = value_of(SimulatedModel::create(shape));
  Generator generator = value_of(Generator::create(value_of(Runtime::create({.workers = 0})),
                                                   *model, {.vocabulary = model->vocabulary()}));
  std::vector<Kind> kinds(kinds_of_request);
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    kinds[i].request = varied_request(i);
    if (i % 64 == 0) kinds[i].request.prompt.resize(4000, 7);
    kinds[i].alone = run_together(generator, {kinds[i].request}).front();
  }
  return kinds;
}

class Soak {
 public:
  explicit Soak(const SimulatedOptions& shape)
      : in_flight_(shape.max_sequences),
        on_device_(shape.cuda_device.has_value()),
        kinds_(run_kinds_alone(shape)),
        model_(value_of(SimulatedModel::create(shape))),
        runtime_(value_of(Runtime::create({.workers = 4}))),
        generator_(value_of(Generator::create(runtime_, *model_,
                                              {.vocabulary = model_->vocabulary(),
                                               .max_sequences = in_flight_,
                                               .max_batch_sequences = in_flight_,
                                               .max_batch_tokens = 16 * in_flight_,
                                               .max_unread_events = 4 * in_flight_,
                                               .cuda_device = shape.cuda_device}))) {}

  /// Replaces every request that ends for as long as `goes_on`, and then lets the rest end.
  Footprint run_lap(const std::function<bool()>& goes_on) {
    while (goes_on()) {
      while (std::ssize(running_) < in_flight_ && goes_on()) submit();
      receive();
    }
    Footprint footprint{.resident_mb = resident_mb()};
    while (!running_.empty()) receive();
    require(runtime_.stats().live_sequences == 0, "live sequences return to zero");
    require(model_->live_sequences() == 0, "the model's caches return to zero");
    value_of(model_->take_passes());
    footprint.idle_heap_mb = heap_mb();
    footprint.device_mb = on_device_ ? device_mb() : 0;
    return footprint;
  }

  /// A device has one slot for each sequence, and a sequence with penalties holds one from its
  /// first token on. So all of these get a token only if every slot had been given back.
  void fill_every_slot() {
    std::unordered_map<SequenceId, bool> has_token;
    for (std::int32_t i = 0; i < in_flight_; ++i) {
      has_token[value_of(generator_.submit(endless_request(i))).sequence] = false;
    }
    for (std::int32_t waiting = in_flight_; waiting > 0;) {
      await_events();
      for (const Event& event : events_) {
        require(event.finish == Finish::none, "every slot is free", event.status);
        waiting -= std::exchange(has_token.at(event.sequence), true) ? 0 : 1;
      }
    }
  }

  void shut_down() { const Generator ending = std::move(generator_); }

  std::int64_t requests = 0;
  std::int64_t cancelled = 0;
  std::int64_t tokens = 0;

 private:
  static constexpr std::size_t never = -1;

  struct Running {
    const Kind* kind = nullptr;
    std::size_t cancel_after = never;
    Outcome outcome;
  };

  void submit() {
    const Kind& kind = kinds_[random_.below(kinds_.size())];
    Request request = kind.request;
    if (random_.one_in(50)) request.processor = std::make_shared<HookProcessor>([] {});
    const SequenceId sequence = value_of(generator_.submit(std::move(request))).sequence;
    const std::size_t cancel_after = random_.one_in(8) ? random_.below(4) : never;
    running_[sequence] = {&kind, cancel_after};
    if (cancel_after == 0) static_cast<void>(generator_.cancel(sequence));
    ++requests;
  }

  void await_events() {
    generator_.receive(events_, std::chrono::minutes(1));
    require(!events_.empty(), "an event that is due arrives");
  }

  void receive() {
    await_events();
    for (const Event& event : events_) {
      Running& request = running_.at(event.sequence);
      request.outcome.add(event);
      tokens += event.token ? 1 : 0;
      if (event.finish != Finish::none) {
        check(request);
        running_.erase(event.sequence);
      } else if (request.outcome.tokens.size() == request.cancel_after) {
        static_cast<void>(generator_.cancel(event.sequence));  // It may have ended meanwhile.
      }
    }
  }

  void check(const Running& request) {
    const Outcome& outcome = request.outcome;
    const bool cut_short = request.cancel_after != never && outcome.status.code == Code::cancelled;
    require(
        cut_short ? outcome.is_start_of(request.kind->alone) : outcome.same_as(request.kind->alone),
        "it gives what it gives alone", outcome.status);
    cancelled += cut_short ? 1 : 0;
  }

  std::int32_t in_flight_;
  bool on_device_;
  std::vector<Kind> kinds_;
  std::unique_ptr<SimulatedModel> model_;
  Runtime runtime_;
  Generator generator_;
  Random random_{0};
  std::unordered_map<SequenceId, Running> running_;
  std::vector<Event> events_;
};

/// The second half of the run may add next to nothing to the first.
void check_level(const std::vector<Footprint>& all) {
  Footprint most;
  for (const Footprint& early : std::span(all).first(all.size() / 2)) {
    most = {std::max(most.resident_mb, early.resident_mb),
            std::max(most.idle_heap_mb, early.idle_heap_mb),
            std::max(most.device_mb, early.device_mb)};
  }
  require(all.back().idle_heap_mb <= most.idle_heap_mb + 1, "the heap levels off");
  require(all.back().resident_mb <= most.resident_mb * 1.25, "resident memory levels off");
  require(all.back().device_mb <= most.device_mb, "device memory levels off");
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test.
int main(int argc, char** argv) {
  require(argc == 4,
          "the arguments are cpu REQUESTS VOCABULARY_SIZE, or cuda SECONDS and the size");
  const bool on_device = std::string_view(argv[1]) == "cuda";
  const std::int64_t amount = std::stoll(argv[2]);
  Soak soak({.vocabulary_size = std::stoi(argv[3]),
             .max_sequences = on_device ? 256 : 4096,
             .cuda_device = on_device ? std::optional(0) : std::nullopt});

  const Clock::time_point start = Clock::now();
  const auto seconds = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  std::puts("seconds  requests cancelled     tokens resident MB idle heap MB device MB");
  std::vector<Footprint> footprints;
  for (std::int64_t lap = 1; lap <= laps; ++lap) {
    const Footprint& now = footprints.emplace_back(soak.run_lap([&] {
      return (on_device ? seconds() : static_cast<double>(soak.requests)) * laps < amount * lap;
    }));
    std::printf("%7.1f %9ld %9ld %10ld %11.1f %12.2f %9.0f\n", seconds(), soak.requests,
                soak.cancelled, soak.tokens, now.resident_mb, now.idle_heap_mb, now.device_mb);
    std::fflush(stdout);
  }
  check_level(footprints);
  soak.fill_every_slot();
  const double stop = seconds();
  soak.shut_down();
  std::printf(
      "Memory levelled off, every slot was free, and shutdown with all of them in use took %.0f "
      "ms.\n",
      1000 * (seconds() - stop));
}
