#include "kernels/sequence/row.hpp"

#include <bit>

#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::kernels {
namespace {

void append_event(SequenceRow& row, Event&& event) {
  if (!row.events.empty()) row.events.back().last = false;
  row.events.push_back(std::move(event));
}

Logprobs logprobs_of(const DrawResult& result, const TokenLogprob* top) {
  return {result.logprob, result.rank, {top, top + result.top_count}};
}

template <class T>
T* part(T* array, std::size_t index, std::size_t size) {
  return array == nullptr ? nullptr : array + index * size;
}

/// The part of one of the row's buffers that a position's draw fills for its event.
template <class T>
T* event_part(const SequenceRow& row, std::vector<T>& buffer, std::size_t position,
              std::size_t size) {
  const std::size_t parts = row.input.memory == Memory::device ? row.input.logits.size() : 1;
  if (buffer.size() < parts * size) buffer.resize(parts * size);
  return part(buffer.data(), position % parts, size);
}

/// Makes the draw fill the row's buffers, with what the request wants in its events.
[[gnu::noinline]] void ask_for_event(SequenceRow& row, std::size_t position, Outputs& outputs) {
  const Params& params = row.sequence.params();
  if (params.return_sampling_mask) {
    outputs.event_mask = event_part(row, row.event_masks, position,
                                    mask_words(row.sequence.program().vocabulary_size));
  }
  const std::vector<Token>& named = params.logprob_token_ids;
  outputs.named_tokens = named.data();
  outputs.named_logprobs = event_part(row, row.named_logprobs, position, named.size());
  outputs.named_count = static_cast<std::int32_t>(named.size());
}

/// Lists the ids, unless that would take long, or more room than the mask.
TokenSet token_set_of(std::span<const std::int32_t> mask) {
  constexpr std::int32_t most_listed_words = 512;
  std::int32_t used_words = 0;
  for (const std::int32_t word : mask) used_words += word != 0 ? 1 : 0;
  if (used_words > most_listed_words) return {{mask.begin(), mask.end()}, true};

  constexpr std::size_t stride = 16;  // Most of a mask is 0, so many words are tested at once.
  TokenSet set;
  for (std::size_t first = 0; first < mask.size(); first += stride) {
    const std::size_t end = std::min(first + stride, mask.size());
    if (end - first == stride) {
      std::int32_t any = 0;
      for (std::size_t i = 0; i < stride; ++i) any |= mask[first + i];
      if (any == 0) continue;
    }
    for (std::size_t word = first; word < end; ++word) {
      for (auto bits = static_cast<std::uint32_t>(mask[word]); bits != 0; bits &= bits - 1) {
        set.values.push_back(static_cast<Token>(word * 32) + std::countr_zero(bits));
      }
    }
    if (set.values.size() > mask.size()) return {{mask.begin(), mask.end()}, true};
  }
  return set;
}

/// Each earlier position of the row has made one event.
[[gnu::noinline]] void copy_to_event(SequenceRow& row, Event& event) {
  Outputs outputs;
  ask_for_event(row, row.events.size(), outputs);
  event.token_logprobs.assign(outputs.named_logprobs, outputs.named_logprobs + outputs.named_count);
  if (outputs.event_mask == nullptr) return;
  event.sampling_mask =
      token_set_of({outputs.event_mask, mask_words(row.sequence.program().vocabulary_size)});
}

}  // namespace

TOMBOLA_STEP_PATH DrawInput draw_input_at(SequenceRow& row, std::size_t position) {
  const Row& host = row.input.row;
  DrawInput input = row.sequence.draw_input(row.input.proposal, row.input.attempt);
  const std::size_t offset = position * static_cast<std::size_t>(input.program.vocabulary_size);
  if (host.probabilities != nullptr) input.probabilities = host.probabilities + offset;
  input.outputs = {
      .logprob = part(host.processed_logprob, position, 1),
      .entropy = part(host.entropy, position, 1),
      .mask = part(host.sampling_mask, position, mask_words(input.program.vocabulary_size))};
  if (input.program.fills_event_lists) ask_for_event(row, position, input.outputs);
  if (host.forced_token) {
    if (row.sequence.params().beam_width > 1) {
      throw Failure(invalid("forced_token: not for beam search"));
    }
    input.task = Task::force;
    input.token = *host.forced_token;
  }
  if (position < host.draft.size()) {
    input.task = Task::verify;
    input.token = host.draft[position];
    if (host.draft_probabilities != nullptr) {
      input.draft = {host.draft_probabilities + offset};
    }
  }
  return input;
}

TOMBOLA_STEP_PATH const std::int32_t* mask_at(const SequenceRow& row, std::size_t position) {
  const std::int32_t* mask = row.input.row.mask;
  if (mask == nullptr || row.sequence.history().forced_token()) return nullptr;
  return mask + position * mask_words(row.sequence.program().vocabulary_size);
}

TOMBOLA_STEP_PATH bool take_result(SequenceRow& row, const DrawResult& result,
                                   const TokenLogprob* top) {
  if (result.code != Code::ok) {
    // A draw that commits nothing leaves no trace, so the host may try the row with another mask.
    (row.input.commit ? fail_row : refuse_row)(row, status_of_draw(result.code));
    return false;
  }
  Sequence& sequence = row.sequence;
  Event event{.token = result.token};
  if (sequence.program().top_logprobs >= 0) event.logprobs = logprobs_of(result, top);
  if (sequence.program().return_entropy) event.entropy = result.entropy;
  if (sequence.program().fills_event_lists) copy_to_event(row, event);
  sequence.note_draw(result);
  if (row.input.commit) sequence.commit(result.token, event);
  append_event(row, std::move(event));
  return result.accepted && sequence.live();
}

[[gnu::cold]] void refuse_row(SequenceRow& row, Status status) noexcept {
  // A row stops at its first error, so it never has more events than the room made for its
  // positions.
  append_event(row, {.finish = Finish::error, .status = std::move(status)});
}

[[gnu::cold]] void fail_row(SequenceRow& row, Status status) noexcept {
  row.sequence.fail(copy_of(status));
  refuse_row(row, std::move(status));
}

[[gnu::cold]] Status status_of_draw(Code code) {
  if (code == Code::bad_logits) {
    return {code, "logits: the row holds a NaN, or a draft's probability is not from 0 to 1"};
  }
  if (code == Code::no_candidate) return {code, "logits: every token is banned"};
  return {code, "the draw failed"};
}

Status failure_of(EntryStatus status) {
  if (status == EntryStatus::repeated) return invalid("slots: a step named the sequence twice");
  if (status == EntryStatus::bad_logits) return status_of_draw(Code::bad_logits);
  return status_of_draw(status == EntryStatus::no_candidate ? Code::no_candidate
                                                            : Code::internal_error);
}

DrawInput score_input(std::int32_t vocabulary_size, Token token, std::int32_t top) {
  return {.program = {.vocabulary_size = vocabulary_size, .top_logprobs = top},
          .task = Task::score,
          .token = token};
}

Event score_event(const DrawResult& result, const TokenLogprob* top) {
  if (result.code != Code::ok) {
    return {.finish = Finish::error, .status = status_of_draw(result.code)};
  }
  return {.token = result.token, .logprobs = logprobs_of(result, top)};
}

}  // namespace tombola::kernels
