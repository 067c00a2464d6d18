#include "kernels/sequence/cpu_row.hpp"

#include <algorithm>
#include <vector>

#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/stages/array_entry.hpp"
#include "protocol/per_thread.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

/// The CPU kernels and their buffers. They belong to a thread, not to an actor or a loop, so that
/// they stay in one core's cache.
struct ThreadScratch {
  explicit ThreadScratch(bool scalar) : cpu(scalar) {}

  static ThreadScratch& get(bool scalar) {
    return scalar ? per_thread<struct Plain, ThreadScratch>(true)
                  : per_thread<struct Vectorised, ThreadScratch>(false);
  }

  CpuBackend cpu;
  std::vector<TokenLogprob> top = std::vector<TokenLogprob>(limits::max_top_logprobs);
  std::vector<std::int32_t> mask;
};

CpuRow cpu_row(SequenceRow& row, std::size_t position, ThreadScratch& scratch) {
  Sequence& sequence = row.sequence;
  const std::int32_t vocabulary_size = sequence.program().vocabulary_size;
  const std::int32_t* mask = mask_at(row, position);
  if (const Constraint* constraint = sequence.constraint(); constraint != nullptr) {
    scratch.mask.resize(mask_words(vocabulary_size));
    constraint->intersect(0, mask, scratch.mask);
    mask = scratch.mask.data();
  }
  return {.logits = row.input.logits[position],
          .dtype = row.input.dtype,
          .vocabulary_size = vocabulary_size,
          .mask = mask,
          .edits = &sequence.history().edits(),
          .rule = sequence.history().rule()};
}

/// The mask of a position of an array step, as wide as the vocabulary.
const std::int32_t* array_mask(const SequenceRow& row, std::int32_t node, ThreadScratch& scratch) {
  const ArrayStep& step = *row.input.arrays;
  if (step.mask == nullptr || row.sequence.history().forced_token()) return nullptr;
  const std::int64_t position = std::int64_t{row.input.entry} * (step.draft_width + 1) + node;
  const std::int32_t* mask = step.mask + position * step.mask_words;
  const std::size_t words = mask_words(row.sequence.program().vocabulary_size);
  if (std::cmp_greater_equal(step.mask_words, words)) return mask;
  scratch.mask.assign(words, 0);
  std::copy_n(mask, step.mask_words, scratch.mask.begin());
  return scratch.mask.data();
}

/// Draws an entry of an array step, down its draft for as long as the tokens agree with it.
[[gnu::noinline]] void draw_entry(SequenceRow& row, ThreadScratch& scratch) {
  const ArrayStep& step = *row.input.arrays;
  const DraftTree tree = draft_of(step, row.input.entry);
  const std::int32_t first = row.input.entry * (step.draft_width + 1);
  Sequence& sequence = row.sequence;
  const std::int32_t size = sequence.program().vocabulary_size;
  for (std::int32_t node = 0, count = 0;; ++count) {
    sequence.plan();
    DrawInput input = sequence.draw_input(false, 0);
    const std::vector<Token>& named = sequence.params().logprob_token_ids;
    input.outputs =
        outputs_of(step, first + node, size, named.data(), static_cast<std::int32_t>(named.size()));
    verify_next(step, row.input.entry, node, input);
    input.draft = weighed(input.draft, size);
    CpuRow logits = cpu_row(row, node, scratch);
    logits.mask = array_mask(row, node, scratch);
    const DrawResult result = scratch.cpu.draw(logits, input, scratch.top.data());
    if (result.code != Code::ok) return fail_row(row, status_of_draw(result.code));

    if (input.program.top_logprobs >= 0) {
      write_logprobs(step, first + node, result.logprob, result.rank, scratch.top.data(),
                     result.top_count);
    }
    if (step.path != nullptr) step.path[first + count] = node;
    sequence.note_draw(result);
    // A commit that throws must leave the position's room for the error's event.
    Event event;
    sequence.commit(result.token, event);
    if (!row.events.empty()) row.events.back().last = false;
    row.events.push_back(std::move(event));
    if (!sequence.live() || (input.task == Task::verify && !result.accepted)) return;
    node = tree.child(node, result.token);
    if (node == 0) return;
  }
}

}  // namespace

TOMBOLA_STEP_PATH void draw_on_cpu(SequenceRow& row, bool scalar) {
  ThreadScratch& scratch = ThreadScratch::get(scalar);
  row.events.reserve(row.input.logits.size());
  if (const std::int32_t count = row.sequence.program().top_logprobs;
      count > std::ssize(scratch.top)) {
    scratch.top.resize(count);
  }
  if (row.input.arrays != nullptr) return draw_entry(row, scratch);
  for (std::size_t position = 0;; ++position) {
    row.sequence.plan();
    const DrawResult result = scratch.cpu.draw(cpu_row(row, position, scratch),
                                               draw_input_at(row, position), scratch.top.data());
    if (!take_result(row, result, scratch.top.data())) return;
  }
}

void edit_on_cpu(SequenceRow& row, bool scalar) {
  ThreadScratch& scratch = ThreadScratch::get(scalar);
  scratch.cpu.edit_in_place(cpu_row(row, 0, scratch));
}

Event score_on_cpu(const ScoreInput& input, std::size_t row, bool scalar) {
  ThreadScratch& scratch = ThreadScratch::get(scalar);
  const std::int32_t size = input.vocabulary_size;
  const DrawResult result =
      scratch.cpu.draw({.logits = row_address(input.logits, row, size),
                        .dtype = input.logits.dtype,
                        .vocabulary_size = size},
                       score_input(size, input.tokens[row], input.top), scratch.top.data());
  return score_event(result, scratch.top.data());
}

}  // namespace tombola::kernels
