#pragma once

#include <atomic>
#include <memory>
#include <stdexcept>
#include <thread>

#include "tests/reliability/scenario/callbacks.hpp"
#include "tests/reliability/scenario/catalogue.hpp"

namespace tombola::testing {

/// The one fault of a request's processor, shared by its forks.
class ProcessorFault {
 public:
  ProcessorFault(Random& random, std::chrono::nanoseconds longest_stall)
      : calls_left_(random.one_in(2) ? random.below(20) : -1),
        stall_(random.one_in(3) ? std::chrono::nanoseconds(0)
                                : random.up_to(longest_stall / random.pick({1, 100, 3000}))) {}

  void on_call() {
    if (calls_left_.fetch_sub(1, std::memory_order_relaxed) != 0) return;
    if (stall_.count() == 0) {
      note(Seen::throwing_processor);
      threw_ = true;
      throw std::runtime_error("a planned fault");
    }
    note(Seen::stalled_processor);
    std::this_thread::sleep_for(stall_);
  }

  bool threw() const { return threw_; }

 private:
  std::atomic<std::int32_t> calls_left_;
  std::chrono::nanoseconds stall_;
  std::atomic<bool> threw_ = false;
};

class FaultyProcessor final : public Processor {
 public:
  FaultyProcessor(Callbacks& callbacks, std::shared_ptr<ProcessorFault> fault,
                  Ascending rule = Ascending(Catalogue::processor_period))
      : callbacks_(callbacks), fault_(std::move(fault)), rule_(std::move(rule)) {
    ++callbacks_.live_processors;
  }
  FaultyProcessor(const FaultyProcessor&) = delete;
  FaultyProcessor& operator=(const FaultyProcessor&) = delete;
  ~FaultyProcessor() override { --callbacks_.live_processors; }

  void accept(Token token) override {
    serve([&] { rule_.accept(token); });
  }
  void fill_mask(std::span<std::int32_t> mask) override {
    serve([&] { rule_.fill_mask(mask); });
  }
  void roll_back(std::int32_t count) override {
    serve([&] { rule_.roll_back(count); });
  }
  bool can_roll_back() const override { return true; }

  std::unique_ptr<Processor> fork() const override {
    std::unique_ptr<Processor> copy;
    serve([&] { copy = std::make_unique<FaultyProcessor>(callbacks_, fault_, rule_); });
    return copy;
  }

 private:
  template <class Function>
  void serve(Function function) const {
    const Callbacks::Call call(callbacks_, in_use_);
    fault_->on_call();
    function();
  }

  Callbacks& callbacks_;
  std::shared_ptr<ProcessorFault> fault_;
  Ascending rule_;
  mutable bool in_use_ = false;
};

}  // namespace tombola::testing
