#include "actors/step/step_loop.hpp"

#include "actors/step/beam_group.hpp"
#include "actors/step/roll_call.hpp"
#include "actors/step/sequences.hpp"
#include "actors/system/stopwatch.hpp"
#include "actors/system/wakeup.hpp"
#include "kernels/sequence/admission.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

/// Events that may wait for `receive`, for each sequence that may be open, before `post` is busy.
constexpr std::size_t backlog_per_sequence = 2 * (std::size_t{limits::max_draft_length} + 1);

Status check(const LoopOptions& options) {
  if (Status status = validate(options.vocabulary); !status.ok()) return status;
  if (options.max_sequences < 1) return invalid("max_sequences: must be at least 1");
  if (options.max_sequences > limits::max_sequences) {
    return past_limit("max_sequences", "max_sequences", limits::max_sequences);
  }
  if (options.max_device_rows < 0) return invalid("max_device_rows: is negative");
  if (options.max_device_rows > limits::max_device_rows) {
    return past_limit("max_device_rows", "max_device_rows", limits::max_device_rows);
  }
  if (options.processor_timeout.count() < 0) return invalid("processor_timeout: is negative");
  return {};
}

std::unique_ptr<DeviceSteps> make_device_steps(const LoopOptions& options,
                                               std::int32_t vocabulary_size,
                                               Dispatcher& dispatcher) {
  if (!options.cuda_device) return nullptr;
  const kernels::DeviceOptions device{.device = *options.cuda_device,
                                      .vocabulary_size = vocabulary_size,
                                      .slots = options.max_sequences,
                                      .max_rows = options.max_device_rows > 0
                                                      ? options.max_device_rows
                                                      : 2 * options.max_sequences};
  auto backend =
      options.make_device ? options.make_device(device) : kernels::DeviceBackend::create(device);
  if (!backend.ok()) throw Failure(backend.status());
  return std::make_unique<DeviceSteps>(std::move(*backend), device, dispatcher);
}

SpanLabel label_of(const char* name, const Step& step) {
  return {name, "rows", static_cast<std::int32_t>(step.rows.size())};
}

/// So that the cache misses overlap, instead of coming one by one.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* object) {
  constexpr std::size_t line_bytes = 64;
  const auto* bytes = reinterpret_cast<const std::byte*>(object);
  for (std::size_t at = 0; at < sizeof(T); at += line_bytes) __builtin_prefetch(bytes + at);
}

/// Where the last step of one row found things. The next is likely to be for the same sequence.
struct LoneRow {
  Slot* slot = nullptr;
  /// These may have been freed, and serve only to prefetch.
  const Task* task = nullptr;
  const void* links = nullptr;
};

Status no_device(const char* field) {
  return invalid(std::string(field) + ": the sampler was made without a cuda_device");
}

}  // namespace

struct StepLoop::Parts {
  Parts(std::shared_ptr<Executor> executor, LoopOptions options)
      : vocabulary_size(options.vocabulary.size),
        processor_timeout(options.processor_timeout),
        lexicon(std::make_shared<const kernels::Lexicon>(std::move(options.vocabulary))),
        dispatcher(std::move(executor), options.max_sequences),
        device(make_device_steps(options, vocabulary_size, dispatcher)),
        waiter(dispatcher, device.get()),
        sequences(lexicon, dispatcher, waiter),
        entries(dispatcher.table(), vocabulary_size) {}

  /// Runs a call from the host, which counts as blocked meanwhile.
  template <class Function>
  auto serve(const SpanLabel& label, Function function) noexcept {
    const Span span(dispatcher.executor().tracer(), label);
    const Stopwatch stopwatch;
    auto result = guarded(function);
    waiter.before_returning();
    dispatcher.meter().live_sequences.set(dispatcher.table().open_count());
    dispatcher.meter().host_blocked_ns.add(stopwatch.elapsed_ns());
    return result;
  }

  /// For a call that offers a request or a step.
  template <class Function>
  auto serve_or_refuse(const SpanLabel& label, Function function) noexcept {
    auto result = serve(label, function);
    if (!result.ok()) dispatcher.executor().observer().count_refusal();
    return result;
  }

  /// A host that waits while we owe it nothing is idle, not blocked.
  template <class Function>
  void serve_wait(const SpanLabel& label, bool owed, Function function) noexcept {
    if (owed) return static_cast<void>(serve(label, function));
    static_cast<void>(guarded(function));
    waiter.before_returning();
  }

  void count_late_plans() noexcept {
    for (const Entry& entry : entries.entries()) {
      if (entry.slot != nullptr && !(entry.slot->task && entry.slot->task->sequence.planned())) {
        dispatcher.meter().late_plans.add(1);
      }
    }
  }

  /// Checks a step and matches its rows, once their earlier rows are over.
  Status match(const Step& step, bool posted = false) {
    if (Status status = check_step(step, vocabulary_size); !status.ok()) return status;
    if (step.logits.memory == Memory::device && !device) return no_device("logits.memory");
    dispatcher.collect();
    for (const Row& row : step.rows) {
      Slot* slot = dispatcher.table().find(row.sequence);
      if (slot == nullptr || slot->row_state == RowState::none) continue;
      posted ? waiter.for_row(*slot, processor_timeout) : waiter.for_row(*slot);
      // An event for this row alone would pass the earlier row's, and seem to end its loan.
      if (slot->row_state != RowState::none) return processor_timed_out();
    }
    if (Status status = entries.match(step); !status.ok()) return status;
    count_late_plans();
    return {};
  }

  /// `sampled` will take the events, or is null if the step is posted.
  [[gnu::noinline]] Status begin(const Step& step, std::vector<Event>* sampled) {
    const bool posted = sampled == nullptr;
    if (Status status = match(step, posted); !status.ok()) return status;
    dispatcher.meter().steps.add(1);
    // Once rows are drawn it is too late to fail, so the room is made first.
    if (!posted) sampled->reserve(entries.max_events());
    dispatcher.outbox().make_room(entries.max_events());
    if (step.logits.memory == Memory::device) {
      RollCall roll_call(dispatcher, waiter, entries.entries());
      if (!posted) {
        roll_call.await_all();
      } else if (step.device_tokens == nullptr && !step.launch_graph) {
        roll_call.await_ready();
      } else {
        roll_call.await_or_refuse(processor_timeout);
      }
      return device->launch(step, entries, posted);
    }
    entries.book(dispatcher.outbox(), posted);
    for (const Entry& entry : entries.entries()) {
      if (entry.slot != nullptr) dispatcher.add_row(*entry.slot);
    }
    dispatcher.start_rows();
    return {};
  }

  [[gnu::always_inline]] void prefetch_for_lone_row() {
    if (last_lone.slot != nullptr) {
      prefetch(last_lone.slot);
      prefetch(last_lone.task);
      __builtin_prefetch(last_lone.links);
    }
    prefetch(&dispatcher);
    prefetch(&dispatcher.executor().tracer());
    prefetch_step_path();
  }

  /// The slot of a step's only row, if that is a plain draw from the host's memory that can begin
  /// now.
  Slot* lone_slot(const Step& step) noexcept {
    if (step.rows.size() != 1 || step.logits.memory != Memory::host) return nullptr;
    if (!step.rows.front().draft.empty()) return nullptr;
    dispatcher.collect();
    const SequenceId id = step.rows.front().sequence;
    const bool is_same =
        last_lone.slot != nullptr && last_lone.slot->open && last_lone.slot->id == id;
    Slot* slot = is_same ? last_lone.slot : dispatcher.table().find(id);
    const bool at_hand = slot != nullptr && slot->task && slot->row_state == RowState::none;
    return at_hand && !slot->group && !dispatcher.has_rows_to_start() ? slot : nullptr;
  }

  /// After a forward pass the caches are cold, so a step costs what it touches of code and data.
  Status sample_alone(const Step& step, Slot& slot, std::vector<Event>& events) {
    if (slot.task.get() != last_lone.task) prefetch(slot.task.get());
    if (Status status = check_step(step, vocabulary_size); !status.ok()) return status;
    events.reserve(1);
    entries.write_order(step, step.rows.front(), slot, slot.task->input);
    last_lone = {&slot, slot.task.get(), static_cast<const void*>(slot.task->input.logits.data())};
    if (!slot.task->sequence.planned()) dispatcher.meter().late_plans.add(1);
    dispatcher.meter().steps.add(1);
    dispatcher.draw_alone(slot, events);
    dispatcher.meter().count(events);
    return {};
  }

  /// Brings the sequence home with its plan made and its order in its task.
  Status prepare_edit(const Entry& entry) {
    if (!entry.refusal.ok()) return entry.refusal;
    const Result<Slot*> slot = sequences.fetch(entry.row->sequence);
    if (!slot.ok()) return slot.status();
    Task& task = *(*slot)->task;
    std::swap((*slot)->order, task.input);
    if (!task.sequence.planned()) dispatcher.plan_here(task);
    return task.sequence.live() ? Status{} : task.sequence.why_not_live();
  }

  LoneRow last_lone;
  std::int32_t vocabulary_size;
  std::chrono::microseconds processor_timeout;
  std::shared_ptr<const kernels::Lexicon> lexicon;
  Dispatcher dispatcher;
  std::unique_ptr<DeviceSteps> device;
  Waiter waiter;
  Sequences sequences;
  StepEntries entries;
};

Result<std::unique_ptr<StepLoop>> StepLoop::create(std::shared_ptr<Executor> executor,
                                                   LoopOptions options) {
  return guarded([&]() -> Result<std::unique_ptr<StepLoop>> {
    if (Status status = check(options); !status.ok()) return status;
    auto parts = std::make_unique<Parts>(std::move(executor), std::move(options));
    return std::unique_ptr<StepLoop>(new StepLoop(std::move(parts)));
  });
}

StepLoop::StepLoop(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
StepLoop::~StepLoop() = default;

const Vocabulary& StepLoop::vocabulary() const { return parts_->lexicon->vocabulary(); }

Result<Admission> StepLoop::open(Request request) {
  return parts_->serve_or_refuse({"open"}, [&]() -> Result<Admission> {
    Result<Admission> admission = kernels::make_admission(request, vocabulary());
    if (!admission.ok()) return admission;
    if (Status status = parts_->sequences.admit(std::move(request), *admission); !status.ok())
      return status;
    return admission;
  });
}

Status StepLoop::admit(Request request, const Admission& admission) {
  return parts_->serve_or_refuse(
      {"open"}, [&] { return parts_->sequences.admit(std::move(request), admission); });
}

bool StepLoop::has_slots_for(std::size_t sequences) {
  const bool has_slots = parts_->sequences.free_up_slots(sequences);
  parts_->waiter.before_returning();
  return has_slots;
}

Status StepLoop::close(SequenceId sequence) {
  return parts_->serve({"close"}, [&] { return parts_->sequences.close(sequence); });
}

bool StepLoop::ready(SequenceId sequence) {
  Dispatcher& dispatcher = parts_->dispatcher;
  if (dispatcher.collect()) parts_->waiter.before_returning();
  const Slot* slot = dispatcher.table().find(sequence);
  return slot != nullptr && dispatcher.ready(*slot);
}

TOMBOLA_STEP_PATH Status StepLoop::sample(const Step& step, std::vector<Event>& events) {
  if (step.rows.size() == 1) parts_->prefetch_for_lone_row();
  events.clear();
  return parts_->serve_or_refuse(label_of("sample", step), [&] {
    if (Slot* slot = parts_->lone_slot(step)) return parts_->sample_alone(step, *slot, events);
    if (Status status = parts_->begin(step, &events); !status.ok()) return status;
    parts_->waiter.for_sampled(parts_->entries.entries());
    parts_->dispatcher.outbox().take_sampled(events);
    parts_->dispatcher.meter().count(events);
    return Status{};
  });
}

Status StepLoop::post(const Step& step) {
  return parts_->serve_or_refuse(label_of("post", step), [&] {
    Dispatcher& dispatcher = parts_->dispatcher;
    if (dispatcher.outbox().posted_count() >=
        backlog_per_sequence * dispatcher.table().max_sequences()) {
      return Status{Code::busy, "too many events are waiting for receive"};
    }
    return parts_->begin(step, nullptr);
  });
}

void StepLoop::receive(std::vector<Event>& events, std::chrono::microseconds timeout) {
  events.clear();
  // If there is no memory for them, the events stay for the next call.
  EventBuffer& outbox = parts_->dispatcher.outbox();
  parts_->serve_wait({"receive"}, outbox.has_promises() || outbox.has_posted(), [&] {
    parts_->waiter.for_posted(timeout);
    outbox.take_posted(events);
    parts_->dispatcher.meter().count(events);
    return Status{};
  });
}

int StepLoop::descriptor() {
  const int descriptor = parts_->dispatcher.wakeup().descriptor();
  if (parts_->device) parts_->device->watch();
  parts_->waiter.before_returning();
  return descriptor;
}

void StepLoop::wait(std::chrono::microseconds timeout) {
  Dispatcher& dispatcher = parts_->dispatcher;
  parts_->serve_wait({"wait"}, dispatcher.outbox().has_promises() || dispatcher.has_tasks_away(),
                     [&] {
                       parts_->waiter.for_news(timeout);
                       return Status{};
                     });
}

void StepLoop::wake() { parts_->waiter.wake(); }

Result<Event> StepLoop::commit(SequenceId sequence, Token token) {
  return parts_->serve({"commit"}, [&] { return parts_->sequences.commit(sequence, token); });
}

Result<SequenceId> StepLoop::fork(SequenceId sequence, std::optional<std::int32_t> sample) {
  return parts_->serve({"fork"}, [&] { return parts_->sequences.fork(sequence, sample); });
}

Status StepLoop::roll_back(SequenceId sequence, std::int32_t count) {
  return parts_->serve({"roll_back"}, [&] { return parts_->sequences.roll_back(sequence, count); });
}

Result<std::vector<std::byte>> StepLoop::snapshot(SequenceId sequence) {
  return parts_->serve({"snapshot"}, [&] { return parts_->sequences.snapshot(sequence); });
}

Result<Admission> StepLoop::restore(std::span<const std::byte> bytes,
                                    std::shared_ptr<Processor> processor) {
  return parts_->serve_or_refuse(
      {"restore"}, [&] { return parts_->sequences.restore(bytes, std::move(processor)); });
}

Status StepLoop::score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                       std::vector<Event>& events) {
  events.clear();
  Status outcome = parts_->serve({"score"}, [&] {
    const kernels::ScoreInput order{logits, tokens, top, parts_->vocabulary_size};
    if (Status status = check_score(logits, tokens, top, order.vocabulary_size); !status.ok()) {
      return status;
    }
    events.resize(tokens.size());
    if (logits.memory == Memory::device) {
      return parts_->device ? parts_->device->score(order, events) : no_device("logits.memory");
    }
    score_on_cpu(parts_->dispatcher.executor(), order, events);
    return Status{};
  });
  if (!outcome.ok()) events.clear();
  return outcome;
}

Status StepLoop::edit_in_place(const Step& step) {
  return parts_->serve_or_refuse(label_of("edit_in_place", step), [&] {
    if (Status status = parts_->match(step); !status.ok()) return status;
    if (Status status = check_edit_step(step, parts_->vocabulary_size); !status.ok()) return status;
    const std::span<Entry> entries = parts_->entries.entries();
    for (const Entry& entry : entries) {
      if (Status status = parts_->prepare_edit(entry); !status.ok()) return status;
    }
    if (step.logits.memory == Memory::device && !entries.empty()) {
      return parts_->device->edit_in_place(step, entries);
    }
    for (const Entry& entry : entries) {
      edit_on_cpu(*entry.slot->task, parts_->dispatcher.executor().scalar());
    }
    return Status{};
  });
}

Result<const void*> StepLoop::copy_device_row(std::int32_t place, const void* row, DType dtype,
                                              void* stream) {
  return parts_->serve({"copy row"}, [&]() -> Result<const void*> {
    if (!parts_->device) return no_device("logits.memory");
    return parts_->device->backend().copy_row(place, row, dtype, stream);
  });
}

Status StepLoop::record(std::int32_t rows, void* stream) {
  return parts_->serve({"record"}, [&] {
    return parts_->device ? parts_->device->record(rows, stream) : no_device("record");
  });
}

}  // namespace tombola::actors
