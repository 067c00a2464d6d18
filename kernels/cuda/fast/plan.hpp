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

/// The same, but for what the row wants to know of its final distribution.
TOMBOLA_SHARED bool draws_and_summarises(DrawInput input) {
  input.program.return_entropy = false;
  input.outputs.logprob = input.outputs.entropy = nullptr;
  input.outputs.mask = nullptr;
  return draws_plainly(input);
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

/// The first stage that cuts the row, which only temperatures come before.
struct FirstCut {
  TOMBOLA_SHARED explicit FirstCut(const Program& of) : program(of) {
    for (; is(Stage::temperature); ++index) {
      scale = program.is_common(Stage::temperature) ? program.scale : 0;
    }
  }

  TOMBOLA_SHARED bool is(Stage stage) const {
    return index < program.stage_count && program.stages[index] == stage;
  }

  /// The fast path takes these two only where they keep the best tokens down to some logit.
  TOMBOLA_SHARED bool is_sigma() const { return is(Stage::top_n_sigma) && scale != 0; }
  TOMBOLA_SHARED bool is_typical() const {
    return is(Stage::typical_p) && scale >= min_block_scale && program.min_keep <= 1;
  }

  const Program& program;
  int index = 0;
  float scale = scale_at(1);  ///< 0 if the row is greedy by then, or its temperature is dynamic.
};

/// The scale at which the first scan weighs the row for the stages, or 0.
TOMBOLA_SHARED float scale_of_scan(const FirstCut& cut, const RowSource& source) {
  if (cut.is_typical()) return cut.scale;
  // Top-n-sigma needs the best logit after the edits, which only a weighing scan finds.
  if (cut.is_sigma() && source.slot.marked != nullptr) return scale_at(1);
  return cut.program.opening.mass_scale;
}

/// The share of the mass that a cut at `kept`, over 2^64, leaves out.
TOMBOLA_SHARED float share_left_out(std::uint64_t kept) {
  return static_cast<float>(~kept) * 0x1p-64F;
}

/// What that stage will ask for.
TOMBOLA_SHARED FastPath for_first_cut(const FirstCut& cut, const DrawInput& input,
                                      const ScanDescriptor& scan) {
  using Draw = FastPath::Draw;
  using List = FastPath::List;
  const Program& program = input.program;
  const Opening& opening = program.opening;
  FastPath plan;
  if (scan.defers_edits()) {
    plan.list = List::count;
    plan.count = count_before_edits(opening.count);
  } else if (cut.is_sigma()) {
    plan.list = List::sigma;
  } else if (cut.is_typical()) {
    plan.list = List::typical;
    plan.bound = share_left_out(program.typical_p);
  } else if (opening.count > 1 && cut.is(Stage::min_p) && program.min_keep <= 1) {
    plan.list = List::gap;
    plan.bound = program.log2_min_p / cut.scale;
  } else if (opening.count > 1) {
    plan.list = List::count;
    plan.count = opening.count;
  } else if (opening.mass_scale == 0) {
    // With a top_k of 1 too, the first cut leaves one token.
    const bool greedy = (cut.is(Stage::top_k) && program.top_k == 1) ||
                        (cut.scale == 0 && program.dynatemp_range == 0);
    if (greedy && draws_plainly(input)) plan.draw = Draw::best_token;
  } else if (cut.is(Stage::top_p)) {
    plan.list = List::nucleus;
    plan.bound = share_left_out(program.top_p);
  } else if (cut.index == program.stage_count && draws_plainly(input)) {
    plan.draw = program.gumbel ? Draw::plain_race : Draw::plain_draw;
  } else {
    plan.draw = Draw::mass;
  }
  return plan;
}

/// Has the list hold the best tokens of an unedited row, for its raw logprobs.
TOMBOLA_SHARED void list_top_logprobs(std::int32_t top_count, FastPath& plan) {
  using List = FastPath::List;
  if (top_count == 0) {
    if (plan.draw == FastPath::Draw::plain_draw) plan.list = List::drawn;
    return;
  }
  if (plan.list == List::none) plan.list = List::count;
  // The count of a nucleus is only estimated.
  plan.count = larger(plan.count, plan.list >= List::nucleus ? top_count * 9 / 8 + 1 : top_count);
}

/// Notes the row's stages up to the first that cannot run on the list. Returns whether that is all.
TOMBOLA_SHARED bool plan_stages(const FirstCut& cut, const DrawInput& input, FastPath& plan) {
  using List = FastPath::List;
  const Program& program = input.program;
  int shift = 0;
  for (int i = 0; i < program.stage_count; ++i) {
    const Stage stage = program.stages[i];
    if (stage == Stage::xtc && !xtc_applies(program, input.random.xtc_coin)) continue;
    const bool is_listed_for =
        i == cut.index && (plan.list == List::sigma || plan.list == List::typical);
    if (shift == 32 || !(program.is_common(stage) || stage == Stage::xtc || is_listed_for)) {
      return false;
    }
    plan.stages |= (static_cast<std::uint32_t>(stage) + 1) << shift;
    shift += FastPath::stage_bits;
  }
  return true;
}

}  // namespace planning

/// Whether every row with these stages is read twice or more, whatever its logits.
TOMBOLA_SHARED bool is_heavy(const Program& program) {
  const planning::FirstCut cut(program);
  return cut.is(Stage::typical_p) || cut.is(Stage::top_n_sigma) || cut.is(Stage::eta_cutoff) ||
         (cut.index > 0 && program.dynatemp_range != 0);
}

/// Fills in `descriptor.scan` and `descriptor.fast_path` from `descriptor.input`. A row whose
/// summary is too large for shared memory gets no fast path.
TOMBOLA_SHARED void plan_opening(const RowSource& source, bool summary_is_shared,
                                 RowDescriptor& descriptor) {
  const DrawInput& input = descriptor.input;
  const Program& program = input.program;
  const planning::FirstCut cut(program);
  const bool scores = input.task == Task::score;
  // The first scan of an unedited row serves its raw logprobs too.
  const bool raw = scores || (planning::wants_raw_logprobs(program) && source.is_unedited());
  const float raw_scale = raw_opening().mass_scale;
  const float scale = scores ? 0 : planning::scale_of_scan(cut, source);
  ScanDescriptor& scan = descriptor.scan;
  scan = {.row = scores ? source.unedited() : source};
  scan.weigh_at(raw && scale == 0 ? raw_scale : scale);
  scan.weighs_raw = raw && scan.scale != raw_scale && summary_is_shared &&
                    source.size <= most_raw_blocks * block_size;

  FastPath& plan = descriptor.fast_path;
  plan = summary_is_shared && !scores ? planning::for_first_cut(cut, input, scan) : FastPath{};
  plan.most_groups = planning::most_groups(source.size);
  if (!summary_is_shared) return;
  plan.reports_raw = raw && (scan.weighs_raw || scan.scale == raw_scale);
  const bool finds_mass = plan.list >= FastPath::List::nucleus ||
                          plan.draw == FastPath::Draw::mass ||
                          plan.draw == FastPath::Draw::plain_draw;
  plan.weighs_raw = plan.reports_raw && (scan.weighs_raw || !finds_mass);
  if (raw) planning::list_top_logprobs(program.top_logprobs, plan);
  plan.draws_from_list = planning::plan_stages(cut, input, plan) &&
                         plan.draw == FastPath::Draw::none && planning::draws_and_summarises(input);
  plan.summarises = plan.draws_from_list && !planning::draws_plainly(input);
  plan.has_first_steps = plan.weighs_raw || plan.has_rare_step();
}

}  // namespace tombola::kernels::cuda
