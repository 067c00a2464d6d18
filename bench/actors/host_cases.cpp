// What the host pays outside its steps: a wait at admission, processor time at rest, and memory.

#include <malloc.h>

#include <cmath>
#include <ctime>
#include <string>
#include <thread>

#include "bench/actors/cases.hpp"
#include "bench/timing.hpp"
#include "tombola/generator.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::bench {
namespace {

using std::chrono::milliseconds;

Request one_token_request() {
  Request request = case_request("dry", standard_vocabulary);
  request.params.max_tokens = 1;
  return request;
}

Token draw_one(Sampler& sampler, SequenceId sequence) {
  const Row row{sequence};
  std::vector<Event> events;
  require(sampler.sample({{.data = pooled_row(0), .rows = 1}, {&row, 1}}, events));
  require(events.at(0).status);
  return events[0].token.value();
}

Token await_one(Generator& generator) {
  std::vector<Event> events;
  generator.receive(events, std::chrono::minutes(1));
  require(events.at(0).status);
  return events[0].token.value();
}

Sampler make_sampler(const Runtime& runtime) {
  return value_of(Sampler::create(runtime, {{.size = standard_vocabulary}}));
}

Generator make_generator(const Runtime& runtime, Model& model) {
  return value_of(Generator::create(
      runtime, model, {.vocabulary = {.size = standard_vocabulary}, .max_batch_tokens = 65'536}));
}

/// `admit` is timed; `finish` draws the request's token, which must always be the same.
template <class Admit, class Finish>
void time_admission(Cell& cell, Admit admit, Finish finish) {
  const Request pattern = one_token_request();
  std::vector<double> times_us;
  std::vector<Token> tokens;
  for (int round = 0; round < 101; ++round) {
    std::this_thread::sleep_for(milliseconds(2));  // Lets every actor fall asleep.
    Request request = pattern;
    SequenceId sequence{};
    times_us.push_back(wall_time_us([&] { sequence = admit(std::move(request)); }));
    tokens.push_back(finish(sequence));
    require(tokens.back() == tokens.front(), "one request gave two tokens");
  }
  cell.ours_us = median(times_us);
  cell.note = "a 32,768-token dry prompt; p90 " +
              std::to_string(std::lround(quantile(times_us, 0.9))) + " us";
  cell.target = {"at most 50 us", *cell.ours_us <= 50};
}

double heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

void memory_cell(Cell& cell, const std::vector<Token>& history) {
  Sampler sampler = make_sampler(value_of(Runtime::create({.workers = 0})));
  const auto open_and_draw = [&] {
    const SequenceId sequence = value_of(sampler.open({case_params("dry"), history})).sequence;
    for (int step = 0; step < 8; ++step) draw_one(sampler, sequence);
  };
  open_and_draw();  // The thread's scratch memory belongs to no sequence.
  const double before = heap_bytes();
  for (std::int32_t i = 0; i < cell.key.batch; ++i) open_and_draw();
  const double bytes = (heap_bytes() - before) / cell.key.batch;
  require(bytes > 0, "this allocator does not report the heap's size");
  cell.ours_us = bytes;
  cell.peer_us = 32.0 * static_cast<double>(history.size()) + standard_vocabulary / 4.0;
  cell.peer = "32 bytes a token plus V/4";
  cell.unit = "bytes";
  cell.note = "a dry sequence of " + std::to_string(history.size()) + " tokens";
  cell.target = {"at most the peer", bytes <= *cell.peer_us};
}

}  // namespace

double idle_percent(milliseconds duration) {
  const std::clock_t before = std::clock();
  const double wall_us = wall_time_us([&] { std::this_thread::sleep_for(duration); });
  return 100 * (static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC) / (wall_us / 1e6);
}

void admission_cells(Run& run) {
  run.cell({"admission"}, [](Cell& cell) {
    Sampler sampler = make_sampler(value_of(Runtime::create()));
    time_admission(
        cell, [&](Request request) { return value_of(sampler.open(std::move(request))).sequence; },
        [&](SequenceId sequence) {
          const Token token = draw_one(sampler, sequence);
          require(sampler.close(sequence));
          return token;
        });
  });
  run.cell({"admission_submit"}, [](Cell& cell) {
    const auto model = value_of(SimulatedModel::create({.pool_rows = 2}));
    Generator generator = make_generator(value_of(Runtime::create()), *model);
    time_admission(
        cell,
        [&](Request request) { return value_of(generator.submit(std::move(request))).sequence; },
        [&](SequenceId) { return await_one(generator); });
  });
}

void idle_cell(Run& run) {
  run.cell({"idle"}, [](Cell& cell) {
    const Runtime runtime = value_of(Runtime::create());
    const auto model = value_of(SimulatedModel::create({.pool_rows = 2}));
    Generator generator = make_generator(runtime, *model);
    value_of(generator.submit(one_token_request()));
    await_one(generator);
    Stepper stepper = Stepper::through(runtime, "top_p", 64);
    stepper.step();
    cell.ours_us = idle_percent(milliseconds(2000));
    cell.unit = "% of a core";
    cell.note = "a generator and a sampler with 64 open sequences, from their last step on";
    cell.target = {"under 0.1", *cell.ours_us < 0.1};
  });
}

void memory_cells(Run& run) {
  for (const auto& [name, length] :
       {std::pair{"memory_256", 256}, {"memory_4k", 4096}, {"memory", 32'768}}) {
    run.cell({.case_name = name, .batch = 16}, [length = length](Cell& cell) {
      memory_cell(cell, zipf_history(length, standard_vocabulary));
    });
  }
  run.cell({.case_name = "memory_looping", .batch = 16},
           [](Cell& cell) { memory_cell(cell, looping_history(131'072)); });
}

}  // namespace tombola::bench
