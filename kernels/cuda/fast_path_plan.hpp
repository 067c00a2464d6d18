#pragma once

// Plans a row's first scan and its fast path. The plan follows from the row's parameters and from
// whether it has a mask or a slot, and the host or a kernel can make it.

#include "kernels/cuda/descriptor.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {
namespace planning {

TOMBOLA_SHARED bool wants_raw_logprobs(const Program& program) {
  return program.top_logprobs >= 0 && !program.processed_logprobs;
}

/// Whether a draw among the survivors, by either method, is all that the row needs. Raw logprobs
/// can be added once that is known.
TOMBOLA_SHARED bool draws_plainly(DrawInput input) {
  if (wants_raw_logprobs(input.program)) input.program.top_logprobs = -1;
  input.program.gumbel = false;
  return input.wants_token_only();
}

/// About as many groups as hold the tokens of a nearly full list.
TOMBOLA_SHARED std::int32_t most_groups(std::int32_t size) {
  if (size <= list_capacity) return list_capacity;
  const float groups = static_cast<float>(size) / group_size;
  const float share = smaller(1 - std::exp(-0.9F * list_capacity / groups), 0.85F);
  return static_cast<std::int32_t>(groups * share);
}

/// How many of the best unedited tokens to list, as some will turn out to be penalised.
TOMBOLA_SHARED std::int32_t count_before_edits(std::int32_t wanted) {
  return smaller(wanted, limits::max_vocabulary) / 2 * 3 + 8;
}

/// What the first stage that cuts the row will ask for.
TOMBOLA_SHARED FastPath for_first_cut(const DrawInput& input, const ScanDescriptor& scan) {
  using Kind = FastPath::Kind;
  const Program& program = input.program;
  const Opening& opening = program.opening;
  int cut = 0;
  while (cut < program.stage_count && program.stages[cut] == Stage::temperature) ++cut;
  const auto cuts_by = [&](Stage stage) {
    return cut < program.stage_count && program.stages[cut] == stage;
  };

  FastPath plan;
  if (scan.defers_edits) {
    plan.kind = Kind::count;
    plan.count = count_before_edits(opening.count);
  } else if (opening.count > 1 && cuts_by(Stage::min_p) && program.min_keep <= 1) {
    plan.kind = Kind::gap;
    plan.bound = program.log2_min_p / (cut == 0 ? scale_at(1) : program.scale);
  } else if (opening.count > 1) {
    plan.kind = Kind::count;
    plan.count = opening.count;
  } else if (opening.mass_scale == 0) {
    // With a top_k of 1 too, the first cut leaves one token.
    const bool greedy = (cuts_by(Stage::top_k) && program.top_k == 1) ||
                        (cut > 0 && program.scale == 0 && program.dynatemp_range == 0);
    if (greedy && draws_plainly(input)) plan.kind = Kind::best_token;
  } else if (cuts_by(Stage::top_p)) {
    plan.kind = Kind::nucleus;
    plan.bound = static_cast<float>(~program.top_p) * 0x1p-64F;
  } else if (cut == program.stage_count && draws_plainly(input)) {
    plan.kind = program.gumbel ? Kind::plain_race : Kind::plain_draw;
  } else {
    plan.kind = Kind::mass;
  }
  return plan;
}

/// Notes which of `usual_stages` the row has, if it has no others and has them in that order.
TOMBOLA_SHARED void match_usual_stages(const DrawInput& input, FastPath& plan) {
  constexpr auto usual = usual_stages;
  const Program& program = input.program;
  std::size_t place = 0;
  for (int i = 0; i < program.stage_count; ++i) {
    const Stage stage = program.stages[i];
    if (stage == Stage::xtc && !xtc_applies(program, input.random.xtc_coin)) continue;
    while (place < usual.size() && usual[place] != stage) ++place;
    if (place == usual.size() || !program.is_common(stage)) return;
    plan.stages |= 1U << place++;
  }
  plan.is_usual = true;
}

/// Has the first list hold the best tokens of an unedited row, for its raw logprobs.
TOMBOLA_SHARED void list_top_logprobs(std::int32_t top_count, FastPath& plan) {
  using Kind = FastPath::Kind;
  if (top_count == 0) {
    if (plan.kind == Kind::none) plan.kind = Kind::mass;
    return;
  }
  if (plan.kind == Kind::none || plan.kind == Kind::best_token) plan.kind = Kind::count;
  // The count of a nucleus is only estimated.
  plan.count = larger(plan.count, plan.kind == Kind::nucleus ? top_count * 9 / 8 + 1 : top_count);
}

}  // namespace planning

/// Fills in `descriptor.scan` and `descriptor.fast_path` from `descriptor.input`. A row whose
/// summary is too large for shared memory gets no fast path.
TOMBOLA_SHARED void plan_opening(const RowSource& source, bool summary_is_shared,
                                 RowDescriptor& descriptor) {
  const DrawInput& input = descriptor.input;
  const Program& program = input.program;
  const bool scores = input.task == Task::score;
  // The first scan of an unedited row serves its raw logprobs too.
  const bool raw = scores || (planning::wants_raw_logprobs(program) && source.is_unedited());
  const bool only_raw = scores || (raw && program.opening.mass_scale == 0);
  ScanDescriptor& scan = descriptor.scan;
  scan = ScanDescriptor::make(source, only_raw ? raw_opening() : program.opening, true);
  if (raw && scan.plain.scale != raw_opening().mass_scale && summary_is_shared &&
      source.size <= most_raw_blocks * block_size) {
    scan.weighs_raw = true;
    scan.plain.size = 0;
  }

  FastPath& plan = descriptor.fast_path;
  plan = scores ? FastPath{} : planning::for_first_cut(input, scan);
  if (raw) planning::list_top_logprobs(program.top_logprobs, plan);
  if (planning::draws_plainly(input)) planning::match_usual_stages(input, plan);
  if (!summary_is_shared) plan.kind = FastPath::Kind::none;
  plan.most_groups = planning::most_groups(source.size);
}

}  // namespace tombola::kernels::cuda
