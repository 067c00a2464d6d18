#include "actors/system/observer.hpp"

#include <algorithm>
#include <bit>

#include "protocol/step_path.hpp"

namespace tombola::actors {

Stats Observer::stats() const {
  const std::lock_guard lock(mutex_);
  Stats total = of_ended_loops_;
  total.refusals = refusals_.load(std::memory_order_relaxed);
  for (const LoopMeter* meter : meters_) meter->add_to(total);
  return total;
}

TOMBOLA_STEP_PATH void Durations::add(std::int64_t ns) noexcept {
  const auto duration = static_cast<std::uint64_t>(std::max<std::int64_t>(ns, 1));
  const std::size_t bucket = std::bit_width((duration - 1) / Histogram::bound_ns(0));
  buckets_[std::min(bucket, Histogram::bucket_count - 1)].add(1);
  sum_ns_.add(duration);
}

void Durations::add_to(Histogram& total) const noexcept {
  total.sum_ns += sum_ns_.get();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    const std::uint64_t count = buckets_[bucket].get();
    total.buckets[bucket] += count;
    total.count += count;
  }
}

LoopMeter::LoopMeter(Observer& observer) : observer_(observer) {
  const std::lock_guard lock(observer_.mutex_);
  observer_.meters_.push_back(this);
}

LoopMeter::~LoopMeter() {
  live_sequences.set(0);
  const std::lock_guard lock(observer_.mutex_);
  add_to(observer_.of_ended_loops_);
  std::erase(observer_.meters_, this);
}

TOMBOLA_STEP_PATH void LoopMeter::count(std::span<const Event> events) noexcept {
  for (const Event& event : events) {
    if (event.last) rows_.add(1);
    if (event.token) tokens_.add(1);
    if (event.finish == Finish::error && event.status.code != Code::cancelled) failed_rows_.add(1);
  }
}

void LoopMeter::add_to(Stats& total) const noexcept {
  total.host_blocked_ns += host_blocked_ns.get();
  total.steps += steps.get();
  total.rows += rows_.get();
  total.tokens += tokens_.get();
  total.late_plans += late_plans.get();
  total.failed_rows += failed_rows_.get();
  total.live_sequences += live_sequences.get();
  admission.add_to(total.admission);
  plan.add_to(total.plan);
  queue_wait.add_to(total.queue_wait);
  draw.add_to(total.draw);
}

}  // namespace tombola::actors
