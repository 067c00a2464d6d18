#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "actors/batching/guarded_model.hpp"
#include "actors/step/slot.hpp"

namespace tombola::actors {

/// Sequences of one request that join the running batch together: samples, or beams.
struct SequenceGroup {
  std::vector<Slot*> members;
  std::list<SequenceGroup>::iterator place;
  bool beams = false;
  bool running = false;
  /// Its first sample is being fed the prompt, but for the last token, on behalf of the others.
  bool shares_prompt = false;
  /// It started ahead of the group that is now the first to wait.
  bool overtook = false;
};

/// The requests of a generator, in order of arrival, and the model's caches for their sequences.
class RequestTable {
 public:
  explicit RequestTable(GuardedModel& model) : model_(model) {}

  /// Queues a request's sequences, each from the same start. Of beams, only the first is in use.
  void add(std::vector<Slot*> slots, const ModelProgress& start);

  /// Takes a sequence out of its group, and releases its cache.
  void remove(Slot& slot) noexcept;

  bool empty() const { return waiting_.empty() && running_.empty(); }
  Slot* any() {
    return empty() ? nullptr : (running_.empty() ? waiting_ : running_).front().members.back();
  }

  std::list<SequenceGroup>& waiting() { return waiting_; }
  std::list<SequenceGroup>& running() { return running_; }
  std::int32_t running_sequences() const { return running_sequences_; }

  /// Starts the first `count` sequences of a waiting group. Any others keep its place in the queue.
  /// If it throws, nothing has changed.
  void start(SequenceGroup& group, std::size_t count);

  /// False if the model has no room.
  Result<bool> reserve(Slot& slot, std::int32_t length);

  /// `to` holds nothing before, and as much as `from` has been fed after.
  Status fork(const Slot& from, Slot& to);

  /// Takes a beam out of use.
  void drop(Slot& beam);

 private:
  void forget_overtaking() noexcept;

  GuardedModel& model_;
  std::list<SequenceGroup> waiting_;
  std::list<SequenceGroup> running_;
  std::int32_t running_sequences_ = 0;
};

}  // namespace tombola::actors
