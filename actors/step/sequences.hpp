#pragma once

#include <memory>
#include <optional>

#include "actors/step/dispatcher.hpp"
#include "actors/step/waiter.hpp"

namespace tombola::actors {

/// The operations of a loop that are about one request or sequence, not a step. See `Sampler`.
class Sequences {
 public:
  Sequences(std::shared_ptr<const kernels::Lexicon> lexicon, Dispatcher& dispatcher, Waiter& waiter)
      : lexicon_(std::move(lexicon)), dispatcher_(dispatcher), waiter_(waiter) {}

  Status admit(Request&& request, const Admission& admission, kernels::Progress progress = {});
  Status close(SequenceId id);
  Result<Event> commit(SequenceId id, Token token);
  Result<SequenceId> fork(SequenceId id, std::optional<std::int32_t> sample);
  Status roll_back(SequenceId id, std::int32_t count);
  Result<std::vector<std::byte>> snapshot(SequenceId id);
  Result<Admission> restore(std::span<const std::byte> bytes, std::shared_ptr<Processor> processor);

  /// The slot with its task at home, unless it is unknown or a beam.
  Result<Slot*> fetch(SequenceId id);

  /// Does what closed sequences are waiting for, until so many slots are free or nothing is left.
  bool free_up_slots(std::size_t count) noexcept;

 private:
  Status make_room(std::size_t count, std::int64_t state_bytes_each);
  const kernels::VocabularyPrint& vocabulary_print();

  std::shared_ptr<const kernels::Lexicon> lexicon_;
  Dispatcher& dispatcher_;
  Waiter& waiter_;
  std::optional<kernels::VocabularyPrint> vocabulary_print_;  ///< Made when it is first needed.
};

}  // namespace tombola::actors
