#pragma once

#include <memory>
#include <set>

#include "tests/reliability/scenario/faulty_device.hpp"
#include "tests/reliability/scenario/faulty_processor.hpp"
#include "tests/reliability/scenario/world.hpp"

namespace tombola::testing {

/// One request, with all that may excuse its failure.
struct Order {
  const Case* kind = nullptr;
  std::shared_ptr<ProcessorFault> fault;  ///< Null without a processor.
};

/// What both kinds of host have: their requests, their device, and the faults of those.
class Setting {
 public:
  /// No answer takes this long, unless it is never to come.
  static constexpr std::chrono::minutes patience{4};

  Setting(World& where, Random& random);

  /// These two are safe on any thread.
  std::shared_ptr<Order> pick_order(Random& random, std::int32_t most_sequences) const;
  Request request_for(const Order& order);

  std::unique_ptr<actors::StepLoop> make_loop(std::int32_t max_sequences, Random& random);

  /// Whether a call may fail so. Safe on any thread.
  bool explains_refusal(const Order* order, const Status& status) const;

  /// Whether a sequence may end so. A failed allocation or device step has only so many victims.
  bool explains_end(const std::shared_ptr<Order>& order, const Status& status,
                    std::int32_t victims_per_allocation);

  /// Calls `receive` until it gives events, having waited in it or on the descriptor.
  template <class Loop>
  void await_events(Loop& loop, std::vector<Event>& events) const {
    const Clock::time_point deadline = Clock::now() + patience;
    do {
      if (uses_descriptor_) await_readable(in_library([&] { return loop.descriptor(); }));
      in_library([&] { loop.receive(events, uses_descriptor_ ? patience.zero() : patience); });
      require(Clock::now() < deadline, "an event that is due arrives, and wakes its reader");
    } while (events.empty());
  }

  World& world;
  const Catalogue& catalogue;
  const std::shared_ptr<actors::Executor> executor;
  const bool has_device;
  const bool long_prompts;
  Callbacks callbacks;
  FaultyDevice* device = nullptr;

 private:
  static void await_readable(int descriptor);

  bool uses_descriptor_;
  bool many_processors_;
  DeviceLog device_log_;
  std::int64_t failed_allocations_before_ = failed_allocations();
  std::set<std::shared_ptr<Order>> out_of_memory_;
  std::set<std::shared_ptr<Order>> failed_on_device_;
};

}  // namespace tombola::testing
