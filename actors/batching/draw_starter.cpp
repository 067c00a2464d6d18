#include "actors/batching/draw_starter.hpp"

#include <algorithm>
#include <string>

#include "actors/step/slot.hpp"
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

DrawStarter::DrawStarter(StepLoop& steps, StarterOptions options)
    : steps_(steps), options_(options), copies_(steps) {
  for (RowSet* set : {&held_, &late_rows_, &beams_}) set->reserve(options.max_rows);
  late_.reserve(options.max_rows);
  drawing_.reserve(options.max_rows);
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

bool DrawStarter::can_start() {
  if (!awaits_plans()) return false;
  // A sequence that has ended since its chunk was queued has wasted its row.
  std::erase_if(held_.rows, [&](const Row& row) { return steps_.find(row.sequence) == nullptr; });
  late_.clear();
  if (held_.rows.empty() || !options_.has_workers) return true;
  if (!plans_deadline_) plans_deadline_ = deadline_for_plans();
  for (const Row& row : held_.rows) {
    if (!steps_.ready(row.sequence)) late_.push_back(row.sequence);
  }
  if (late_.empty()) return true;
  const auto copied_bytes = static_cast<std::int64_t>(late_.size() * steps_.vocabulary().size *
                                                      size_in_bytes(held_.format.dtype));
  const std::chrono::nanoseconds time_to_copy(
      held_.format.memory == Memory::host ? copied_bytes / copied_bytes_per_ns : 0);
  return Clock::now() >= *plans_deadline_ + time_to_copy;
}

/// Until when waiting for a plan costs nothing.
DrawStarter::Clock::time_point DrawStarter::deadline_for_plans() {
  const Clock::time_point now = Clock::now();
  if (held_.format.memory == Memory::host) return now;
  // One pause between requests must not make a pass look long.
  const Clock::duration longest =
      2 * std::max<Clock::duration>(device_period_, least_device_patience);
  device_period_ = std::min(now - std::exchange(last_device_draw_, now), longest);
  // The launch would only queue up behind the pass, so during its first half waiting is free.
  return device_busy_since_ + std::max<Clock::duration>(device_period_ / 2, least_device_patience);
}

void DrawStarter::start(std::vector<Event>& events) {
  holds_rows_ = false;
  plans_deadline_.reset();
  drawing_.clear();
  events.clear();
  split_off_late();
  Token* const device_tokens = held_.format.memory == Memory::device ? device_tokens_ : nullptr;
  beside_next_pass_ = options_.overlap || device_tokens != nullptr;
  // Beams are chosen on the host, so they have no token to run ahead with.
  split_off(beams_, [&](const Slot& slot) { return device_tokens != nullptr && slot.beams; });
  post(held_, device_tokens, events);
  post(beams_, nullptr, events);
  std::ranges::sort(drawing_);
  rows_in_flight_ = drawing_.size();
  post_copies_of_late_rows(events);
}

void DrawStarter::note_event(SequenceId sequence) {
  if (rows_in_flight_ == 0 || !std::ranges::binary_search(drawing_, sequence)) {
    return copies_.free(sequence);
  }
  if (--rows_in_flight_ == 0) device_busy_since_ = Clock::now();
}

void DrawStarter::post_copies_of_late_rows(std::vector<Event>& events) {
  if (late_rows_.rows.empty()) return;
  const Status status = guarded([&] {
    for (const Row& row : late_rows_.rows) {
      const void*& logits = late_rows_.logits[row.index];
      const Result<const void*> copy = copies_.add(row.sequence, logits, late_rows_.format);
      if (!copy.ok()) return copy.status();
      logits = *copy;
    }
    return steps_.post(late_rows_.step());
  });
  if (status.ok()) return;
  for (const Row& row : late_rows_.rows) copies_.free(row.sequence);
  fail(late_rows_, status, events);
}

/// Moves the rows that pass the test from `held_` to `aside`.
template <class Test>
void DrawStarter::split_off(RowSet& aside, Test test) {
  aside.reset(held_.format);
  std::erase_if(held_.rows, [&](const Row& row) {
    if (!test(*steps_.find(row.sequence))) return false;
    aside.add(row.sequence, held_.logits_of(row));
    return true;
  });
}

/// The beams of a search are drawn together, so one late beam takes the others with it. A search
/// with a processor always counts as late, since its choice calls the processor.
void DrawStarter::split_off_late() {
  split_off(late_rows_, [&](const Slot& slot) {
    if (slot.beams && slot.has_processor && options_.has_workers) return true;
    return std::ranges::any_of(late_, [&](SequenceId late) {
      return late == slot.id || (slot.beams && steps_.find(late)->beams == slot.beams);
    });
  });
}

void DrawStarter::post(const RowSet& set, Token* device_tokens, std::vector<Event>& events) {
  if (set.rows.empty()) return;
  Step step = set.step();
  step.device_tokens = device_tokens;
  const Status status = steps_.post(step, beside_next_pass_ ? StepKind::posted : StepKind::helped);
  if (!status.ok()) return fail(set, status, events);
  for (const Row& row : set.rows) {
    drawing_.push_back(row.sequence);
    if (device_tokens != nullptr) steps_.find(row.sequence)->model.device_token = device_tokens++;
  }
}

}  // namespace tombola::actors
