#pragma once

#include <memory>
#include <optional>

#include "actors/step/waits.hpp"

namespace tombola::actors {

/// The operations of a loop that are about one request or sequence, not a step. See `Sampler`.
class Sequences {
 public:
  Sequences(std::shared_ptr<const kernels::Lexicon> lexicon, Dispatcher& dispatcher,
            SequenceTable& table, Plans& plans, Rows& rows, Waits& waits, DeviceSlots* device)
      : lexicon_(std::move(lexicon)),
        dispatcher_(dispatcher),
        table_(table),
        plans_(plans),
        rows_(rows),
        waits_(waits),
        device_(device) {}

  /// Opens a request that has passed `make_admission`, if there is room for it.
  Status open(Request&& request, const Admission& admission, kernels::Progress progress = {},
              kernels::PlanOn plan_on = kernels::PlanOn::host);

  /// See `StepLoop::reserve`. `admit` sends the request to a preprocessor, which reads its prompt
  /// once for all of its samples.
  Result<std::int64_t> reserve(const Request& request, std::size_t count);
  void admit(Submission&& submission, kernels::Progress progress = {},
             kernels::PlanOn plan_on = kernels::PlanOn::host);

  Status place(SequenceId id, std::int32_t number, void* stream);
  Status close(SequenceId id);
  Result<Event> commit(SequenceId id, Token token);
  Result<SequenceId> fork(SequenceId id, std::optional<std::int32_t> sample);
  Status roll_back(SequenceId id, std::int32_t count);
  Result<std::vector<std::byte>> snapshot(SequenceId id);
  Result<Admission> restore(std::span<const std::byte> bytes, std::shared_ptr<Processor> processor);

  /// Waits until the sequence is at home, has no row, and has all its tokens. Refuses one that is
  /// unknown or a beam.
  Result<Slot*> fetch(SequenceId id);

  /// `DeviceSlots::add` for a placed sequence, which is never planned on the host unless it is
  /// drawn there.
  void add_placed(Slot& slot);

 private:
  Status after_change(Slot& slot, std::optional<void*> stream = {});
  Status check_count(std::size_t count) const;
  std::vector<Slot*> add_slots(std::span<const SequenceId> ids, std::int64_t state_bytes_each,
                               bool has_processor);
  const kernels::VocabularyPrint& vocabulary_print();

  std::shared_ptr<const kernels::Lexicon> lexicon_;
  Dispatcher& dispatcher_;
  SequenceTable& table_;
  Plans& plans_;
  Rows& rows_;
  Waits& waits_;
  DeviceSlots* device_;                                       ///< Null without a device.
  std::optional<kernels::VocabularyPrint> vocabulary_print_;  ///< Made when it is first needed.
};

}  // namespace tombola::actors
