#include "kernels/sequence/row.hpp"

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

}  // namespace

TOMBOLA_STEP_PATH DrawInput draw_input_at(const SequenceRow& row, std::size_t position) {
  const Row& host = row.input.row;
  DrawInput input = row.sequence.draw_input(row.input.proposal, row.input.attempt);
  const std::size_t offset = position * static_cast<std::size_t>(input.program.vocabulary_size);
  if (host.probabilities != nullptr) input.probabilities = host.probabilities + offset;
  if (position < host.draft.size()) {
    input.task = Task::verify;
    input.token = host.draft[position];
    if (host.draft_probabilities != nullptr) {
      input.draft_probabilities = host.draft_probabilities + offset;
    }
  }
  return input;
}

TOMBOLA_STEP_PATH const std::int32_t* mask_at(const SequenceRow& row, std::size_t position) {
  const std::int32_t* mask = row.input.row.mask;
  if (mask == nullptr) return nullptr;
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
