#pragma once

#include "tests/reliability/simulation/scheduler.hpp"

namespace tombola::testing {

/// In place of CAF, actors that take their messages in any order, and after any delay.
class SimulatedWorld final : public World {
 public:
  SimulatedWorld(Scheduler& scheduler, Random random) : scheduler_(scheduler), random_(random) {}

  bool simulated() const override { return true; }
  std::shared_ptr<actors::Executor> executor() override;
  std::unique_ptr<actors::ForwardMailbox> spawn_forward(actors::ForwardActor& actor) override;
  std::unique_ptr<Thread> start(std::function<void()> function) override {
    return scheduler_.start(std::move(function));
  }

 private:
  Scheduler& scheduler_;
  Random random_;
};

}  // namespace tombola::testing
