#include "actors/forward/draw_starter.hpp"

#include <algorithm>
#include <string>

namespace tombola::actors {
namespace {

using std::chrono::microseconds;

/// Waiting as long as the copy would take is never more than twice as dear as the better choice.
constexpr std::int64_t copied_bytes_per_ns = 8;

/// Several times what a sleeping actor takes to start, so that only a slow plan counts as late.
constexpr microseconds least_device_patience{500};
constexpr microseconds most_device_patience{50'000};
constexpr std::int32_t most_hold_doublings = 12;

/// A processor's time is counted in many waits, so that a pause of the whole process is only one.
constexpr microseconds stall_wait{20'000};
constexpr std::int32_t stall_waits = 100;

void fail(const RowSet& set, const Status& status, std::vector<Event>& events) {
  for (const Row& row : set.rows) {
    events.push_back({.sequence = row.sequence, .finish = Finish::error, .status = status});
  }
}

}  // namespace

Status DrawStarter::hold(const Logits& logits, std::span<const SequenceId> rows) {
  const bool listed = !logits.row_pointers.empty();
  const std::int64_t given = listed ? std::ssize(logits.row_pointers) : logits.rows;
  if (given != std::ssize(rows)) {
    return {Code::host_error, "Model::forward returned " + std::to_string(given) + " rows for " +
                                  std::to_string(rows.size()) + " chunks that want logits"};
  }
  const std::int64_t size = steps_.vocabulary().size;
  const std::int64_t stride = logits.row_stride == 0 ? size : logits.row_stride;
  if (!listed && stride < size) {
    return {Code::host_error, "Model::forward returned a row_stride below the vocabulary's size"};
  }
  const bool has_null = listed ? std::ranges::count(logits.row_pointers, nullptr) > 0
                               : given > 0 && logits.data == nullptr;
  if (has_null) return {Code::host_error, "Model::forward returned a null pointer to logits"};

  held_.reset(logits);
  const std::size_t stride_bytes = stride * size_in_bytes(logits.dtype);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    held_.add(rows[i], listed ? logits.row_pointers[i]
                              : static_cast<const std::byte*>(logits.data) + i * stride_bytes);
  }
  holds_rows_ = true;
  return {};
}

void DrawStarter::draw(std::vector<Event>& events) {
  holds_rows_ = false;
  events.clear();
  // A sequence that has ended since its chunk was queued has wasted its row.
  std::erase_if(held_.rows, [&](const Row& row) { return roster_.find(row.sequence) == nullptr; });
  if (held_.rows.empty()) return;
  if (held_.format.memory == Memory::host) {
    draw_on_host(events);
  } else {
    draw_on_device(events);
  }
}

void DrawStarter::landed(SequenceId sequence) {
  if (borrowing_.erase(sequence) == 0) parked_.free(sequence);
}

/// Leaves in `late_` the sequences that it gave up on.
void DrawStarter::await_plans(Clock::duration patience, Clock::duration patience_per_row) {
  late_.clear();
  if (!options_.has_workers) return;
  for (const Row& row : held_.rows) late_.push_back(row.sequence);
  for (const Clock::time_point start = Clock::now();;) {
    std::erase_if(late_, [&](SequenceId sequence) { return steps_.ready(sequence); });
    const auto left = start + patience + patience_per_row * std::ssize(late_) - Clock::now();
    if (late_.empty() || left < microseconds(1)) return;
    steps_.wait(std::chrono::duration_cast<microseconds>(left));
  }
}

void DrawStarter::draw_on_host(std::vector<Event>& events) {
  const std::int64_t bytes =
      steps_.vocabulary().size * static_cast<std::int64_t>(size_in_bytes(held_.format.dtype));
  await_plans({}, std::chrono::nanoseconds(bytes / copied_bytes_per_ns));
  split_off_late();
  if (options_.overlap) {
    post(held_, nullptr, events);
  } else {
    sample(held_, events);
  }
  if (aside_.rows.empty()) return;

  for (const Row& row : aside_.rows) {
    aside_.logits[row.index] = parked_.park(row.sequence, aside_.logits_of(row), bytes);
  }
  if (const Status status = steps_.post(aside_.step()); !status.ok()) {
    for (const Row& row : aside_.rows) parked_.free(row.sequence);
    fail(aside_, status, events);
  }
}

void DrawStarter::draw_on_device(std::vector<Event>& events) {
  const Clock::time_point start = Clock::now();
  await_plans(
      std::clamp<Clock::duration>(device_period_ / 2, least_device_patience, most_device_patience),
      {});
  for (const SequenceId sequence : late_) {
    Member& member = *roster_.find(sequence);
    member.times_late = std::min(member.times_late + 1, most_hold_doublings);
    member.held_tokens = 2 << member.times_late;
  }
  if (last_device_draw_ != Clock::time_point{}) device_period_ = start - last_device_draw_;
  last_device_draw_ = late_.empty() ? start : Clock::time_point{};

  if (late_.empty()) return start_on_device(events);
  std::vector<Event> stalled;
  end_stalled(stalled);
  start_on_device(events);
  events.insert(events.end(), stalled.begin(), stalled.end());
}

/// Waits for the late processors, and takes out the rows of those that do not finish.
void DrawStarter::end_stalled(std::vector<Event>& events) {
  for (std::int32_t wait = 0; wait < stall_waits && !late_.empty(); ++wait) {
    await_plans(stall_wait, {});
    std::erase_if(late_, [&](SequenceId late) { return !roster_.find(late)->has_processor; });
  }
  split_off_late();
  fail(aside_, {Code::host_error, "processor: it held up a step on the device for 2 s"}, events);
}

void DrawStarter::start_on_device(std::vector<Event>& events) {
  if (device_tokens_ == nullptr && !options_.overlap) return sample(held_, events);
  // Beams are chosen on the host, so they have no token to run ahead with.
  split_off([](const Member& member) { return member.cohort->beams; });
  post(held_, device_tokens_, events);
  post(aside_, nullptr, events);
}

/// Moves the rows that pass the test from `held_` to `aside_`.
template <class Test>
void DrawStarter::split_off(Test test) {
  aside_.reset(held_.format);
  std::erase_if(held_.rows, [&](const Row& row) {
    if (!test(*roster_.find(row.sequence))) return false;
    aside_.add(row.sequence, held_.logits_of(row));
    return true;
  });
}

/// The beams of a search are drawn together, so one late beam takes the others with it.
void DrawStarter::split_off_late() {
  split_off([&](const Member& member) {
    return std::ranges::any_of(late_, [&](SequenceId late) {
      return late == member.id ||
             (member.cohort->beams && roster_.find(late)->cohort == member.cohort);
    });
  });
}

void DrawStarter::sample(const RowSet& set, std::vector<Event>& events) {
  if (set.rows.empty()) return;
  if (const Status status = steps_.sample(set.step(), events); !status.ok()) {
    events.clear();
    fail(set, status, events);
  }
}

void DrawStarter::post(const RowSet& set, Token* device_tokens, std::vector<Event>& events) {
  if (set.rows.empty()) return;
  Step step = set.step();
  step.device_tokens = device_tokens;
  if (const Status status = steps_.post(step); !status.ok()) return fail(set, status, events);
  for (const Row& row : set.rows) {
    borrowing_.insert(row.sequence);
    if (device_tokens != nullptr) roster_.find(row.sequence)->device_token = device_tokens++;
  }
}

}  // namespace tombola::actors
