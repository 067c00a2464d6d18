#include "actors/batching/draw_starter.hpp"

#include <algorithm>
#include <string>

#include "protocol/failure.hpp"

namespace tombola::actors {
namespace {

using std::chrono::microseconds;

/// Waiting as long as the copy would take is never more than twice as dear as the better choice.
constexpr std::int64_t copied_bytes_per_ns = 8;

/// Several times what a sleeping actor takes to start, so that only a slow plan counts as late.
constexpr microseconds least_device_patience{500};

void fail(const RowSet& set, const Status& status, std::vector<Event>& events) {
  for (const Row& row : set.rows) {
    events.push_back(
        {.sequence = row.sequence, .finish = Finish::error, .status = copy_of(status)});
  }
}

}  // namespace

DrawStarter::DrawStarter(StepLoop& steps, RequestTable& requests, StarterOptions options)
    : steps_(steps), requests_(requests), options_(options), parked_(steps) {
  for (RowSet* set : {&held_, &late_rows_, &beams_}) set->reserve(options.max_rows);
  late_.reserve(options.max_rows);
}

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
  std::erase_if(held_.rows,
                [&](const Row& row) { return requests_.find(row.sequence) == nullptr; });
  if (held_.rows.empty()) return;
  if (held_.format.memory == Memory::host) {
    draw_on_host(events);
  } else {
    draw_on_device(events);
  }
  park_late_rows(events);
}

void DrawStarter::landed(SequenceId sequence) {
  if (borrowing_.erase(sequence) == 0) return parked_.free(sequence);
  if (borrowing_.empty()) device_busy_since_ = Clock::now();
}

/// Leaves in `late_` the sequences that it gave up on.
void DrawStarter::await_plans(Clock::time_point deadline, Clock::duration patience_per_row) {
  late_.clear();
  if (!options_.has_workers) return;
  for (const Row& row : held_.rows) late_.push_back(row.sequence);
  for (;;) {
    std::erase_if(late_, [&](SequenceId sequence) { return steps_.ready(sequence); });
    const auto left = deadline + patience_per_row * std::ssize(late_) - Clock::now();
    if (late_.empty() || left < microseconds(1)) return;
    steps_.wait(std::chrono::duration_cast<microseconds>(left));
  }
}

void DrawStarter::draw_on_host(std::vector<Event>& events) {
  const std::int64_t bytes =
      steps_.vocabulary().size * static_cast<std::int64_t>(size_in_bytes(held_.format.dtype));
  await_plans(Clock::now(), std::chrono::nanoseconds(bytes / copied_bytes_per_ns));
  split_off_late();
  if (options_.overlap) {
    post(held_, nullptr, events);
  } else {
    sample(held_, events);
  }
}

void DrawStarter::draw_on_device(std::vector<Event>& events) {
  // One pause between requests must not make a pass look long.
  const Clock::time_point now = Clock::now();
  const Clock::duration longest =
      2 * std::max<Clock::duration>(device_period_, least_device_patience);
  device_period_ = std::min(now - std::exchange(last_device_draw_, now), longest);
  // The launch would only queue up behind the pass, so during its first half waiting is free.
  await_plans(
      device_busy_since_ + std::max<Clock::duration>(device_period_ / 2, least_device_patience),
      {});
  split_off_late();
  if (device_tokens_ == nullptr && !options_.overlap) return sample(held_, events);
  // Beams are chosen on the host, so they have no token to run ahead with.
  split_off(beams_, [](const Member& member) { return member.group->beams; });
  post(held_, device_tokens_, events);
  post(beams_, nullptr, events);
}

void DrawStarter::park_late_rows(std::vector<Event>& events) {
  if (late_rows_.rows.empty()) return;
  const Status status = guarded([&] {
    for (const Row& row : late_rows_.rows) {
      const void*& logits = late_rows_.logits[row.index];
      const Result<const void*> copy = parked_.park(row.sequence, logits, late_rows_.format);
      if (!copy.ok()) return copy.status();
      logits = *copy;
    }
    return steps_.post(late_rows_.step());
  });
  if (status.ok()) return;
  for (const Row& row : late_rows_.rows) parked_.free(row.sequence);
  fail(late_rows_, status, events);
}

/// Moves the rows that pass the test from `held_` to `aside`.
template <class Test>
void DrawStarter::split_off(RowSet& aside, Test test) {
  aside.reset(held_.format);
  std::erase_if(held_.rows, [&](const Row& row) {
    if (!test(*requests_.find(row.sequence))) return false;
    aside.add(row.sequence, held_.logits_of(row));
    return true;
  });
}

/// The beams of a search are drawn together, so one late beam takes the others with it. A search
/// with a processor always counts as late, since its choice calls the processor.
void DrawStarter::split_off_late() {
  split_off(late_rows_, [&](const Member& member) {
    const bool beams = member.group->beams;
    if (beams && member.has_processor && options_.has_workers) return true;
    return std::ranges::any_of(late_, [&](SequenceId late) {
      return late == member.id || (beams && requests_.find(late)->group == member.group);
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
  const Status status = guarded([&] {
    // Once the rows are posted it is too late to fail.
    for (const Row& row : set.rows) borrowing_.insert(row.sequence);
    return steps_.post(step);
  });
  if (!status.ok()) {
    for (const Row& row : set.rows) borrowing_.erase(row.sequence);
    return fail(set, status, events);
  }
  if (device_tokens == nullptr) return;
  for (const Row& row : set.rows) requests_.find(row.sequence)->device_token = device_tokens++;
}

}  // namespace tombola::actors
