// The plain way to sample in parallel: a chain for each row, and threads that take the next row.

#include <algorithm>
#include <atomic>
#include <barrier>
#include <thread>

#include "bench/actors/cases.hpp"
#include "bench/llama_chain.hpp"
#include "bench/timing.hpp"

namespace tombola::bench {
namespace {

class LlamaPool {
 public:
  LlamaPool(std::int32_t batch, std::int32_t threads) : gate_(threads) {
    for (std::int32_t row = 0; row < batch; ++row) {
      chains.emplace_back(case_params("top_p", row), LlamaChainOptions{standard_vocabulary});
    }
    for (std::int32_t i = 1; i < threads; ++i) {
      threads_.emplace_back([this] {
        for (gate_.arrive_and_wait(); !stopping_; gate_.arrive_and_wait()) take_rows();
      });
    }
  }

  ~LlamaPool() {
    stopping_ = true;
    gate_.arrive_and_wait();
  }

  double step() {
    next_row_ = 0;
    return wall_time_us([this] {
      gate_.arrive_and_wait();
      take_rows();
    });
  }

  std::vector<LlamaChain> chains;

 private:
  void take_rows() {
    for (std::int64_t row = next_row_++; row < std::ssize(chains); row = next_row_++) {
      chains[row].accept(chains[row].pick(pooled_row(row)));
    }
    gate_.arrive_and_wait();
  }

  std::barrier<> gate_;
  std::atomic<std::int64_t> next_row_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace

void compare_with_llama_pool(Cell& cell, Stepper& ours, std::int32_t threads) {
  LlamaPool pool(cell.key.batch, threads);
  ours.step();
  pool.step();
  for (std::int32_t row = 0; row < cell.key.batch; ++row) {
    require(std::ranges::count(pool.chains[row].survivors(), ours.tokens()[row],
                               &llama_token_data::id) == 1,
            "our token is not among llama.cpp's survivors");
  }
  const std::vector<double> medians = interleaved_medians(
      {[&] { return ours.step(); }, [&] { return pool.step(); }}, {.warm_up = 0, .timed = 5});
  cell.ours_us = medians[0];
  cell.peer_us = medians[1];
  cell.peer = "llama.cpp's chain in a thread pool";
}

}  // namespace tombola::bench
