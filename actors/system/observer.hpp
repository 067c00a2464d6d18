#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "actors/system/tracer.hpp"
#include "tombola/event.hpp"
#include "tombola/stats.hpp"

namespace tombola::actors {

class LoopMeter;

/// The stats and the trace of a runtime. Safe on any thread.
class Observer {
 public:
  explicit Observer(std::size_t trace_spans) : tracer_(trace_spans) {}

  Tracer& tracer() { return tracer_; }
  Stats stats() const;

  /// Refusals are rare, and come from any thread.
  void count_refusal() noexcept { refusals_.fetch_add(1, std::memory_order_relaxed); }

 private:
  friend class LoopMeter;

  Tracer tracer_;
  std::atomic<std::uint64_t> refusals_ = 0;
  mutable std::mutex mutex_;  ///< A loop takes it only to begin and to end.
  std::vector<const LoopMeter*> meters_;
  Stats of_ended_loops_;
};

/// One thread writes it at a time and any may read it, so it needs no locked instruction.
class Counter {
 public:
  std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) noexcept { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount) noexcept { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

class Durations {
 public:
  void add(std::int64_t ns) noexcept;
  void add_to(Histogram& total) const noexcept;

 private:
  Counter sum_ns_;
  std::array<Counter, Histogram::bucket_count> buckets_;
};

/// One loop's share of `Stats`, written only on the loop's thread. What an actor measures comes
/// back with the task, so the actors share no counter.
class LoopMeter {
 public:
  /// The observer must outlive it.
  explicit LoopMeter(Observer& observer);
  LoopMeter(const LoopMeter&) = delete;
  LoopMeter& operator=(const LoopMeter&) = delete;
  ~LoopMeter();

  /// These are on their way to the host.
  void count(std::span<const Event> events) noexcept;
  void add_to(Stats& total) const noexcept;

  Counter host_blocked_ns;
  Counter steps;
  Counter late_plans;
  Counter live_sequences;
  Durations admission;
  Durations plan;
  Durations queue_wait;
  Durations draw;

 private:
  Counter rows_;
  Counter tokens_;
  Counter failed_rows_;
  Observer& observer_;
};

}  // namespace tombola::actors
