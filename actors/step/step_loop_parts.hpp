#pragma once

#include <memory>

#include "actors/step/sequences.hpp"
#include "actors/step/step_loop.hpp"
#include "actors/system/stopwatch.hpp"
#include "protocol/failure.hpp"

namespace tombola::actors {

/// What a step loop is made of. Each part uses only those declared before it.
struct StepLoop::Parts {
  Parts(std::shared_ptr<Executor> executor, LoopOptions options);
  ~Parts() { dispatcher.recall_all(table.slots()); }

  /// Runs a call from the host, which counts as blocked meanwhile.
  template <class Function>
  auto serve(const SpanLabel& label, Function function) noexcept {
    const Span span(dispatcher.executor().tracer(), label);
    const Stopwatch stopwatch;
    auto result = guarded(function);
    waits.before_returning();
    dispatcher.meter().live_sequences.set(table.open_count());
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

  /// For a call that waits. A host that waits while we owe it nothing is idle, not blocked.
  template <class Function>
  void serve_wait(const SpanLabel& label, bool owed, Function function) noexcept {
    if (owed) return static_cast<void>(serve(label, [&] { return attempt(function); }));
    static_cast<void>(attempt(function));
    waits.before_returning();
  }

  /// Refuses a call that needs a device, naming this field, if the loop has none.
  Status need_device(const char* field) const {
    if (device) return {};
    return invalid(std::string(field) + ": the sampler was made without a cuda_device");
  }

  // steps.cpp has these.
  Status match(const Step& step, StepKind kind, bool from_arrays = false);
  Status start(const Step& step, StepKind kind, std::vector<Event>* sampled);
  Status begin(const Step& step, StepKind kind, std::vector<Event>* sampled = nullptr);
  Slot* lone_slot(const Step& step) noexcept;
  Status sample_alone(const Step& step, Slot& slot, std::vector<Event>& events);
  Status prepare_edit(const Entry& entry, Memory memory);

  // array_steps.cpp has these.
  Result<Admission> open(Request&& request, std::optional<std::int32_t> slot);
  Status send_placed(std::span<const Result<Admission>> admissions, void* stream) noexcept;
  void list_entries(const ArrayStep& step);
  Status step_on_host(const ArrayStep& step);

  /// The buffers of an array step in host memory.
  struct HostEntries {
    std::vector<Row> rows;
    std::vector<std::int32_t> entries;  ///< The one that each row stands for.
    std::vector<bool> is_named;         ///< For each slot.
    std::vector<Event> events;
  };

  std::int32_t vocabulary_size;
  std::chrono::microseconds processor_timeout;
  std::shared_ptr<const kernels::Lexicon> lexicon;
  Dispatcher dispatcher;
  SequenceTable table;
  EventBuffer outbox;
  Plans plans;
  Rows rows;
  std::unique_ptr<DeviceSteps> device;
  Waits waits;
  Sequences sequences;
  StepEntries entries;
  HostEntries host_entries;
};

}  // namespace tombola::actors
