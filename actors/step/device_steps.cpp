#include "actors/step/device_steps.hpp"

#include <algorithm>
#include <cassert>

#include "actors/step/device_watcher.hpp"
#include "actors/system/stopwatch.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_checks.hpp"

namespace tombola::actors {
namespace {

/// With these, the backend has done nothing, and the fault is the step's, not its sequences'.
bool is_refusal(Code code) { return code == Code::invalid_argument || code == Code::busy; }

bool has_device_masks(const Step& step) {
  return step.mask_memory == Memory::device &&
         std::ranges::any_of(step.rows, [](const Row& row) { return row.mask != nullptr; });
}

kernels::DeviceStep device_step(const Step& step) {
  return {.dtype = step.logits.dtype,
          .mask_memory = has_device_masks(step) ? Memory::device : Memory::host,
          .stream = step.logits.stream,
          .launch_graph = step.launch_graph ? &step.launch_graph : nullptr};
}

Status check_processor(const Task& task, Memory mask_memory) {
  const kernels::Constraint* constraint = task.sequence.constraint();
  if (constraint == nullptr) return {};
  if (mask_memory == Memory::device) {
    return invalid("mask_memory: a processor's mask cannot share a step with masks on the device");
  }
  if (!task.input.row.draft.empty() && !constraint->can_roll_back()) {
    return invalid("draft: on a device it needs a processor that can roll back");
  }
  return {};
}

bool can_share_a_launch(const kernels::RowInput& a, const kernels::RowInput& b) {
  return a.stream == b.stream && a.dtype == b.dtype && a.mask_memory == b.mask_memory;
}

void fail_on_device(Slot& slot, const Status& status) noexcept {
  DeviceSlots::forget(slot);
  fail_row(slot, copy_of(status));
}

/// Beams are chosen on the host, which reads their edits.
void leave_plans_to_device(Slot& slot) {
  if (!slot.beams) slot.sequence.set_plan_on(kernels::PlanOn::device);
}

}  // namespace

DeviceSteps::DeviceSteps(std::unique_ptr<kernels::DeviceBackend> backend,
                         const kernels::DeviceOptions& options, Dispatcher& dispatcher,
                         SequenceTable& table, Rows& rows, bool may_watch)
    : backend_(std::move(backend)),
      options_(options),
      dispatcher_(dispatcher),
      slots_(*backend_, table),
      rows_(rows),
      may_watch_(may_watch && dispatcher.workers() > 0),
      device_rows_(options.vocabulary_size) {
  chains_.reserve(static_cast<std::size_t>(options.slots));
  for (PendingStep& pending : pending_) pending.chains.reserve(chains_.capacity());
}

DeviceSteps::~DeviceSteps() = default;

Status DeviceSteps::launch(const Step& step, std::span<Entry> entries, StepKind kind) {
  if (Status status = check_size(step); !status.ok()) return status;
  begin_step();
  const kernels::DeviceStep format = device_step(step);
  const Result<Ticket> ticket = guarded([&] {
    Token* tokens_out = step.device_tokens;
    for (Entry& entry : entries) {
      add_entry(format.mask_memory, entry, tokens_out);
      if (tokens_out != nullptr) tokens_out += entry.row->draft.size() + 1;
    }
    // A graph may hold the host's forward pass too, so it is launched even with nothing to draw.
    if (device_rows_.size() == 0 && !step.launch_graph) return Result<Ticket>(Status{});
    if (device_rows_.size() == 0 && !step.rows.empty()) device_rows_.add_failing(nullptr);
    return launch_rows(format);
  });

  if (is_refusal(ticket.status().code)) {
    for (const Entry& entry : entries) {
      if (entry.slot != nullptr && entry.slot->at_home()) entry.slot->events.clear();
    }
    return ticket.status();
  }

  rows_.book(entries, kind);
  note_submitted(ticket, kind);
  for (const Entry& entry : entries) {
    if (entry.slot != nullptr && entry.slot->row_state() == RowState::parked &&
        entry.slot->at_home()) {
      finish_unlaunched(*entry.slot, ticket.status());
    }
  }
  return {};
}

void DeviceSteps::launch_queued() noexcept {
  while (!rows_.queued_for_device().empty()) launch_first_queued();
}

/// With as many of the others as can go with it.
void DeviceSteps::launch_first_queued() noexcept {
  begin_step();
  SlotList& queued = rows_.queued_for_device();
  const kernels::RowInput& first = queued.front().input;
  const kernels::DeviceStep format{
      .dtype = first.dtype, .mask_memory = first.mask_memory, .stream = first.stream};
  SlotList slots;
  for (std::size_t positions = 0; !queued.empty();) {
    positions += queued.front().input.logits.size();
    if (!can_share_a_launch(first, queued.front().input)) break;
    if (std::cmp_greater(positions, options_.max_rows)) break;
    slots.splice(slots.end(), queued, queued.begin());
  }
  const Result<Ticket> ticket = guarded([&] {
    for (Slot& slot : slots) {
      if (slot.open) add_row(slot, format.mask_memory, nullptr);
    }
    return device_rows_.size() == 0 ? Result<Ticket>(Status{}) : launch_rows(format);
  });
  note_submitted(ticket, StepKind::posted);
  // A row leaves the list when its state changes, so those that are left were not launched.
  while (!slots.empty()) finish_unlaunched(slots.front(), ticket.status());
}

void DeviceSteps::begin_step() {
  if (pending_count_ == max_pending) complete_oldest();
  device_rows_.clear();
  slots_.begin();
  chains_.clear();
}

// NOLINTNEXTLINE(bugprone-exception-escape): the ticket is read only if it is there.
void DeviceSteps::note_submitted(const Result<Ticket>& ticket, StepKind kind) noexcept {
  if (!ticket.ok()) {
    for (const Chain& chain : chains_) fail_on_device(*chain.slot, ticket.status());
    return;
  }
  for (const Chain& chain : chains_) rows_.note_launched(*chain.slot);
  PendingStep& pending = pending_[(oldest_ + pending_count_++) % max_pending];
  pending.ticket = *ticket;
  pending.launched_ns = now_ns();
  pending.chains.swap(chains_);
  if (kind != StepKind::sampled && watcher_) watcher_->watch(pending.ticket);
}

void DeviceSteps::finish_unlaunched(Slot& slot, const Status& status) noexcept {
  // Only an exception that cut the step short leaves an open row with no event.
  if (slot.open && slot.events.empty()) fail_row(slot, copy_of(status));
  rows_.finish(slot);
}

Status DeviceSteps::edit_in_place(const Step& step, std::span<Entry> entries) {
  if (Status status = check_size(step); !status.ok()) return status;
  kernels::DeviceStep edits = device_step(step);
  edits.edit_in_place = true;
  for (const Entry& entry : entries) {
    Status status = check_processor(*entry.slot, edits.mask_memory);
    if (!status.ok()) return status;
  }
  begin_step();
  const Result<Ticket> ticket = guarded([&] {
    for (const Entry& entry : entries) {
      slots_.add(*entry.slot);
      device_rows_.add(*entry.slot, nullptr, false);
    }
    return launch_rows(edits);
  });
  if (ticket.ok()) backend_->release(*ticket);
  return ticket.status();
}

Status DeviceSteps::score(const kernels::ScoreInput& input, std::span<Event> events) {
  const auto max_rows = static_cast<std::size_t>(options_.max_rows);
  for (std::size_t first = 0; first < events.size(); first += max_rows) {
    const std::size_t count = std::min(max_rows, events.size() - first);
    begin_step();
    for (std::size_t row = first; row < first + count; ++row) {
      device_rows_.add_plain(
          {.input = kernels::score_input(input.vocabulary_size, input.tokens[row], input.top),
           .logits = row_address(input.logits, row, input.vocabulary_size),
           .has_whole_input = true});
    }
    const Result<Ticket> ticket =
        launch_rows({.dtype = input.logits.dtype, .stream = input.logits.stream});
    if (!ticket.ok()) return ticket.status();
    Status status = guarded([&] {
      Status outcome = backend_->wait(*ticket);
      for (std::size_t i = 0; outcome.ok() && i < count; ++i) {
        const auto row = static_cast<std::int32_t>(i);
        events[first + i] =
            score_event(backend_->result(*ticket, row), backend_->top_logprobs(*ticket, row));
      }
      return outcome;
    });
    backend_->release(*ticket);
    if (!status.ok()) return status;
  }
  return {};
}

bool DeviceSteps::oldest_finished() {
  return in_flight() && backend_->finished(pending_[oldest_].ticket);
}

void DeviceSteps::complete_oldest() noexcept {
  assert(in_flight());
  const PendingStep& pending = pending_[oldest_];
  const Span span(dispatcher_.executor().tracer(),
                  {"complete", "rows", static_cast<std::int32_t>(pending.chains.size())});
  const Status outcome = guarded([&] { return backend_->wait(pending.ticket); });
  dispatcher_.meter().draw.add(now_ns() - pending.launched_ns);
  for (const Chain& chain : pending.chains) complete_row(chain, pending.ticket, outcome);
  if (watcher_) watcher_->forget(pending.ticket);
  backend_->release(pending.ticket);
  oldest_ = (oldest_ + 1) % max_pending;
  --pending_count_;
}

bool DeviceSteps::watch() noexcept {
  if (watcher_ || !may_watch_) return watching();
  try {
    watcher_ = std::make_unique<DeviceWatcher>(*backend_, dispatcher_.inbox().wakeup());
  } catch (const std::exception& error) {
    dispatcher_.executor().log(LogLevel::warning, error.what());
    return false;
  }
  for (std::size_t i = 0; i < pending_count_; ++i) {
    watcher_->watch(pending_[(oldest_ + i) % max_pending].ticket);
  }
  return true;
}

Status DeviceSteps::check_size(const Step& step) const {
  std::size_t rows = 0;
  for (const Row& row : step.rows) rows += row.draft.size() + 1;
  if (rows <= static_cast<std::size_t>(options_.max_rows)) return {};
  return invalid("rows: " + std::to_string(rows) + " rows of logits, but max_device_rows is " +
                 std::to_string(options_.max_rows));
}

/// A row that cannot go to the device is given its event here.
bool DeviceSteps::add_row(Slot& slot, Memory mask_memory, Token* tokens_out) {
  if (!slot.sequence.live()) {
    slot.events.push_back(slot.sequence.refusal());
    return false;
  }
  if (Status refusal = check_processor(slot, mask_memory); !refusal.ok()) {
    refuse_row(slot, std::move(refusal));
    return false;
  }
  const Chain chain{&slot, static_cast<std::int32_t>(device_rows_.size()),
                    static_cast<std::int32_t>(device_rows_.download_count())};
  leave_plans_to_device(slot);
  const Status status = attempt([&] {
    slot.events.reserve(slot.input.logits.size());
    slots_.add(slot);
    device_rows_.add(slot, tokens_out, true);
  });
  if (status.ok()) {
    chains_.push_back(chain);
  } else {
    fail_on_device(slot, status);
  }
  return status.ok();
}

void DeviceSteps::add_entry(Memory mask_memory, Entry& entry, Token* tokens_out) {
  if (entry.slot != nullptr) {
    entry.slot->input.mask_memory = mask_memory;
    if (!entry.slot->at_home() || add_row(*entry.slot, mask_memory, tokens_out)) return;
  }
  if (tokens_out == nullptr) return;
  for (std::size_t position = 0; position <= entry.row->draft.size(); ++position) {
    device_rows_.add_failing(tokens_out + position);
  }
}

Result<DeviceSteps::Ticket> DeviceSteps::launch_rows(kernels::DeviceStep step) {
  const Span span(dispatcher_.executor().tracer(),
                  {"launch", "rows", static_cast<std::int32_t>(device_rows_.size())});
  if (Status status = slots_.send(step.stream); !status.ok()) return status;
  device_rows_.finish(step);
  return backend_->launch(step);
}

void DeviceSteps::complete_row(const Chain& chain, Ticket ticket, const Status& outcome) noexcept {
  Slot& slot = *chain.slot;
  const Status status = guarded([&] {
    if (outcome.ok()) take_results(chain, ticket);
    return copy_of(outcome);
  });
  if (!status.ok()) fail_on_device(slot, status);
  slot.events.empty() ? rows_.draw_again(slot) : rows_.finish(slot);
}

/// It makes no event for a row that the host must draw again.
void DeviceSteps::take_results(const Chain& chain, Ticket ticket) {
  Slot& slot = *chain.slot;
  std::int32_t row = chain.first_row;
  if (backend_->result(ticket, row).code == Code::busy) {
    DeviceSlots::forget(slot);
    return refuse_row(slot,
                      {Code::busy, "max_device_tokens: the device has no room for the history"});
  }
  if (needs_host_draw(slot)) {
    return device_rows_.take_downloads(slot, *backend_, ticket, chain.first_download);
  }
  while (take_result(slot, backend_->result(ticket, row), backend_->top_logprobs(ticket, row))) {
    ++row;
  }
  if (slot.input.commit) DeviceSlots::note_committed(slot);
}

}  // namespace tombola::actors
