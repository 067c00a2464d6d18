#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "actors/batching/request_table.hpp"
#include "actors/step/step_loop.hpp"

namespace tombola::actors {

struct BatchLimits {
  std::int32_t sequences = 64;  ///< That run at once. At most `tokens`, so that all can decode.
  std::int32_t tokens = 512;
  bool halves = false;  ///< Give rows to half of the running sequences at a time.
};

struct Casualty {
  SequenceId sequence{};
  Status status;
};

/// One pass. Its chunks point into the slots, so they go to the model before that changes.
struct FormedBatch {
  std::vector<Chunk> chunks;
  std::vector<SequenceId> sequences;  ///< One for each chunk.
  std::vector<SequenceId> rows;       ///< Those that want logits. A search's beams are adjacent.
  std::vector<Casualty> casualties;   ///< To be ended, since they can have no KV cache.
};

/// Chooses what each pass feeds: first a token for every sequence that is decoding, then prompts
/// with the tokens that are left. It records in the slots that they were fed.
class BatchFormer {
 public:
  BatchFormer(RequestTable& requests, StepLoop& steps, BatchLimits limits);

  /// Leaves no more than `event_room` rows due, unless they are beams, whose steps give the host no
  /// event. The batch is valid until the next call.
  const FormedBatch& form(std::int64_t event_room);

 private:
  /// Sequences that get their rows together: one sample, or all the beams of a search.
  using Together = std::span<Slot* const>;

  void sort_running();
  void share_prompt(SequenceGroup& group);
  void add_decodes();
  void start_waiting();
  bool start(SequenceGroup& group);
  std::int32_t places_needed(const SequenceGroup& group) const;
  std::int32_t free_places() const { return limits_.sequences - requests_.running_sequences(); }
  bool may_be_overtaken(const SequenceGroup& first) const;
  void add_prompts();
  void add_prompt_chunk(Slot& slot, std::int32_t most_tokens);
  void add(Slot& slot, const Chunk& chunk);
  void break_deadlock();

  bool has_row_room() const;
  bool is_held(const Slot& slot) const;
  bool can_decode(const Slot& slot) const;
  bool reserve(Slot& slot, std::int32_t length);

  RequestTable& requests_;
  StepLoop& steps_;
  BatchLimits limits_;
  std::int64_t number_ = 0;

  FormedBatch batch_;
  std::vector<Together> decoding_;
  std::vector<Slot*> prefilling_;
  std::int64_t event_room_ = 0;
  std::int32_t tokens_left_ = 0;
  const Slot* first_refused_ = nullptr;
};

}  // namespace tombola::actors
