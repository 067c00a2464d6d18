// What the runtime adds to a step, and what its workers take off it.

#include <algorithm>
#include <atomic>
#include <string>
#include <thread>

#include "bench/actors/cases.hpp"
#include "bench/timing.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "runtime/cores.hpp"

namespace tombola::bench {
namespace {

using std::chrono::milliseconds;

constexpr std::int32_t scaling_threads = 8;

/// One row with no history, and nothing between the caller and the kernel.
Stepper bare_kernel(std::string_view case_name) {
  const Params params = case_params(case_name);
  return {{Row{}},
          [backend = std::make_shared<kernels::CpuBackend>(), seed = params.seed.value(),
           input = kernels::DrawInput{kernels::compile_program(params, standard_vocabulary)},
           position = 0](const Step& step, std::vector<Event>& events) mutable {
            input.random = kernels::RandomBits::make(seed, position++, 0);
            const kernels::CpuRow row{.logits = step.logits.row_pointers[0],
                                      .vocabulary_size = standard_vocabulary};
            events.resize(1);
            events[0].token = backend->draw(row, input, nullptr).token;
          }};
}

Contender after(milliseconds pause, Stepper& stepper) {
  return [pause, &stepper] {
    std::this_thread::sleep_for(pause);
    return stepper.step();
  };
}

/// What the machine allows: the bare kernel on threads that are awake and waiting for the rows.
Contender bare_pool(std::string_view case_name, std::int32_t threads, std::int32_t batch) {
  return [backends = std::make_shared<std::vector<kernels::CpuBackend>>(threads), batch,
          input = kernels::DrawInput{
              kernels::compile_program(case_params(case_name), standard_vocabulary)}] {
    std::atomic<std::size_t> awake = 1;
    std::atomic<bool> go = false;
    std::atomic<std::int32_t> taken = 0;
    std::atomic<std::int32_t> drawn = 0;
    const auto draw_rows = [&](kernels::CpuBackend& backend) {
      for (std::int32_t row = taken++; row < batch; row = taken++, ++drawn) {
        backend.draw({pooled_row(row), DType::f32, standard_vocabulary}, input, nullptr);
      }
    };
    std::vector<std::jthread> helpers;
    helpers.reserve(backends->size());
    for (kernels::CpuBackend& backend : std::span(*backends).subspan(1)) {
      helpers.emplace_back([&] {
        for (++awake; !go;) std::this_thread::yield();
        draw_rows(backend);
      });
    }
    while (awake < backends->size()) std::this_thread::yield();
    return wall_time_us([&] {
      go = true;
      draw_rows(backends->front());
      while (drawn < batch) std::this_thread::yield();
    });
  };
}

void compare(Cell& cell, Stepper& ours, Stepper& peer, int rounds, milliseconds pause = {},
             const Contender& floor = {}) {
  peer.lead(ours);
  std::vector<Contender> contenders{after(pause, ours), after(pause, peer)};
  if (floor) contenders.push_back(floor);
  const std::vector<double> medians =
      interleaved_medians(contenders, {.warm_up = 2, .timed = rounds});
  if (floor) cell.floor_us = medians[2];
  ours.require_same_tokens(peer);
  cell.ours_us = medians[0];
  cell.peer_us = medians[1];
}

/// The caller draws rows too, so it counts as one.
std::int32_t threads_for_scaling() { return std::clamp(usable_cores(), 2, scaling_threads); }

Stepper on_threads(std::int32_t threads, std::string_view case_name, std::int32_t batch) {
  return Stepper::through(value_of(Runtime::create({.workers = threads - 1})), case_name, batch);
}

void scaling_cell(Cell& cell, std::string_view case_name, bool quick) {
  const std::int32_t threads = threads_for_scaling();
  const std::int32_t batch = cell.key.batch;
  Stepper ours = on_threads(threads, case_name, batch);
  Stepper peer = on_threads(1, case_name, batch);
  compare(cell, ours, peer, std::max(quick ? 15 : 41, (quick ? 500 : 1500) / batch), {},
          batch == 256 ? bare_pool(case_name, threads, batch) : Contender{});
  cell.peer = "no workers";
  cell.note = std::to_string(threads) + " threads";
  // A small step takes the same path either way, so it can differ by noise alone.
  cell.target = at_most(*cell.ours_us, 1.03, *cell.peer_us, "the peer");
  if (batch < 256 || case_name != "top_p") return;
  if (threads == scaling_threads) {
    cell.target = faster_than_peer(cell, 6);
  } else {
    cell.note += "; the target of 6x needs 8 cores";
  }
}

}  // namespace

void batch_one_cells(Run& run) {
  for (const bool paused : {false, true}) {
    run.cell({paused ? "batch_one_paused" : "batch_one"}, [&](Cell& cell) {
      Stepper ours = Stepper::through(value_of(Runtime::create()), "top_k", 1);
      Stepper peer = bare_kernel("top_k");
      const int paused_rounds = run.quick() ? 75 : 251;
      compare(cell, ours, peer, paused ? paused_rounds : 2001, milliseconds(paused ? 20 : 0));
      cell.peer = "the kernel, called directly";
      cell.note = paused ? "top_k, after a 20 ms pause" : "top_k";
      cell.target = {"at most 10 us more", *cell.ours_us <= *cell.peer_us + 10};
    });
  }
}

void scaling_cells(Run& run) {
  for (std::int32_t batch = 1; batch <= 256; batch *= 2) {
    run.cell({.case_name = "scaling", .batch = batch},
             [&](Cell& cell) { scaling_cell(cell, "top_p", run.quick()); });
  }
  if (run.quick()) return;
  for (std::int32_t batch = 1; batch <= 256; batch *= 2) {
    run.cell({.case_name = "scaling_top_k", .batch = batch},
             [&](Cell& cell) { scaling_cell(cell, "top_k", run.quick()); });
  }
  run.cell({.case_name = "scaling_llama", .batch = 256}, [&](Cell& cell) {
    Stepper ours = on_threads(threads_for_scaling(), "top_p", cell.key.batch);
    compare_with_llama_pool(cell, ours, threads_for_scaling());
    cell.note = std::to_string(threads_for_scaling()) + " threads each";
  });
}

}  // namespace tombola::bench
