#include "kernels/sequence/cpu_row.hpp"

#include <vector>

#include "kernels/cpu/cpu_draw.hpp"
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

}  // namespace

TOMBOLA_STEP_PATH void draw_on_cpu(SequenceRow& row, bool scalar) {
  ThreadScratch& scratch = ThreadScratch::get(scalar);
  row.events.reserve(row.input.logits.size());
  if (const std::int32_t count = row.sequence.program().top_logprobs;
      count > std::ssize(scratch.top)) {
    scratch.top.resize(count);
  }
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
