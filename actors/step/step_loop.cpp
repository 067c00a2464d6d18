#include "actors/step/step_loop.hpp"

#include <algorithm>

#include "actors/step/step_loop_parts.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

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
  if (options.max_device_tokens < 0) return invalid("max_device_tokens: is negative");
  if (options.max_device_tokens > limits::max_device_tokens) {
    return past_limit("max_device_tokens", "max_device_tokens", limits::max_device_tokens);
  }
  if (options.processor_timeout.count() < 0) return invalid("processor_timeout: is negative");
  return {};
}

kernels::DeviceOptions device_options(const LoopOptions& options, const Vocabulary& vocabulary) {
  // By default each sequence may have a long context, and one the longest, even with DRY.
  constexpr std::int64_t tokens_each = 1 << 17;
  constexpr std::int64_t least_tokens = std::int64_t{9} * limits::max_history / 4;
  constexpr std::int64_t most_tokens = std::int64_t{1} << 29;
  const std::int32_t slots = options.max_sequences;
  return {.device = options.cuda_device.value_or(0),
          .vocabulary_size = vocabulary.size,
          .slots = slots,
          .max_rows = options.max_device_rows > 0 ? options.max_device_rows : 2 * slots,
          .max_tokens = options.max_device_tokens > 0
                            ? options.max_device_tokens
                            : std::clamp(slots * tokens_each, least_tokens, most_tokens),
          .text = vocabulary.text};
}

std::unique_ptr<DeviceSteps> make_device_steps(const LoopOptions& options,
                                               const Vocabulary& vocabulary, Dispatcher& dispatcher,
                                               SequenceTable& table, Rows& rows) {
  if (!options.cuda_device) return nullptr;
  const kernels::DeviceOptions device = device_options(options, vocabulary);
  auto backend =
      options.make_device ? options.make_device(device) : kernels::DeviceBackend::create(device);
  if (!backend.ok()) throw Failure(backend.status());
  return std::make_unique<DeviceSteps>(std::move(*backend), device, dispatcher, table, rows,
                                       options.may_watch_device);
}

}  // namespace

StepLoop::Parts::Parts(std::shared_ptr<Executor> executor, LoopOptions options)
    : vocabulary_size(options.vocabulary.size),
      processor_timeout(options.processor_timeout),
      lexicon(std::make_shared<const kernels::Lexicon>(std::move(options.vocabulary))),
      dispatcher(std::move(executor)),
      table(options.max_sequences),
      plans(dispatcher),
      rows(dispatcher, table, plans, outbox),
      device(make_device_steps(options, lexicon->vocabulary(), dispatcher, table, rows)),
      waits(dispatcher, plans, rows, outbox, device.get()),
      sequences(lexicon, dispatcher, table, plans, rows, waits,
                device ? &device->slots() : nullptr),
      entries(table, vocabulary_size) {}

Result<std::unique_ptr<StepLoop>> StepLoop::create(std::shared_ptr<Executor> executor,
                                                   LoopOptions options) {
  return guarded([&]() -> Result<std::unique_ptr<StepLoop>> {
    if (Status status = check(options); !status.ok()) return status;
    auto parts = std::make_unique<Parts>(std::move(executor), std::move(options));
    return std::unique_ptr<StepLoop>(new StepLoop(std::move(parts)));
  });
}

Result<std::int64_t> StepLoop::device_bytes(const LoopOptions& options) {
  return guarded([&]() -> Result<std::int64_t> {
    if (Status status = check(options); !status.ok()) return status;
    return kernels::device_bytes(device_options(options, options.vocabulary));
  });
}

StepLoop::StepLoop(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
StepLoop::~StepLoop() = default;

const Vocabulary& StepLoop::vocabulary() const { return parts_->lexicon->vocabulary(); }

Result<Admission> StepLoop::open(Request request) {
  return parts_->serve_or_refuse({"open"}, [&] { return parts_->open(std::move(request), {}); });
}

Result<std::int64_t> StepLoop::reserve(const Request& request, std::size_t sequences) {
  return parts_->sequences.reserve(request, sequences);
}

void StepLoop::release(std::int64_t state_bytes) { parts_->table.release(state_bytes); }

Status StepLoop::admit(Submission& submission) {
  return parts_->serve_or_refuse({"open"}, [&] {
    parts_->sequences.admit(std::move(submission));
    return Status{};
  });
}

Slot* StepLoop::find(SequenceId sequence) { return parts_->table.find(sequence); }

Status StepLoop::close(SequenceId sequence) {
  return parts_->serve({"close"}, [&] { return parts_->sequences.close(sequence); });
}

bool StepLoop::ready(SequenceId sequence) {
  if (parts_->rows.collect()) parts_->waits.before_returning();
  const Slot* slot = find(sequence);
  return slot != nullptr && slot->row_state() == RowState::none &&
         parts_->plans.state_of(*slot) != PlanState::late;
}

int StepLoop::descriptor() {
  const int descriptor = wakeup().descriptor();
  if (parts_->device) parts_->device->watch();
  parts_->waits.before_returning();
  return descriptor;
}

void StepLoop::wait(std::chrono::microseconds timeout) {
  const bool owed = parts_->outbox.has_promises() || parts_->dispatcher.has_sequences_away();
  parts_->serve_wait({"wait"}, owed, [&] { parts_->waits.await_news(timeout); });
}

Pause StepLoop::pause() { return parts_->waits.pause(); }
void StepLoop::wake() { parts_->waits.wake(); }
Wakeup& StepLoop::wakeup() { return parts_->dispatcher.inbox().wakeup(); }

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

Result<const void*> StepLoop::copy_device_row(std::int32_t place, const void* row, DType dtype,
                                              void* stream) {
  return parts_->serve({"copy row"}, [&]() -> Result<const void*> {
    if (!parts_->device) return parts_->need_device("logits.memory");
    return parts_->device->backend().copy_row(place, row, dtype, stream);
  });
}

Status StepLoop::record(std::int32_t rows, void* stream) {
  return parts_->serve({"record"}, [&] {
    return parts_->device ? parts_->device->record(rows, stream) : parts_->need_device("record");
  });
}

}  // namespace tombola::actors
