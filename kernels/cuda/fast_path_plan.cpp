#include "kernels/cuda/fast_path_plan.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {
namespace {

using enum FastPath::Kind;

bool wants_raw_logprobs(const Program& program) {
  return program.top_logprobs >= 0 && !program.processed_logprobs;
}

/// Raw logprobs can be added once the token is known.
bool draws_plainly(DrawInput input) {
  if (wants_raw_logprobs(input.program)) input.program.top_logprobs = -1;
  return input.wants_token_only();
}

std::int32_t most_groups(std::int32_t size) {
  if (size <= list_capacity) return list_capacity;
  const float groups = static_cast<float>(size) / group_size;
  const float share = std::min(1 - std::exp(-0.9F * list_capacity / groups), 0.85F);
  return static_cast<std::int32_t>(groups * share);
}

/// How many of the best unedited tokens to list, as some will turn out to be penalised.
std::int32_t count_before_edits(std::int32_t wanted) {
  return std::min(wanted, limits::max_vocabulary) / 2 * 3 + 8;
}

FastPath for_stages(const DrawInput& input, const ScanDescriptor& scan) {
  const Program& program = input.program;
  const Opening& opening = program.opening;
  if (scan.defers_edits) return {.kind = count, .count = count_before_edits(opening.count)};

  const auto stages = std::span(program.stages).first(program.stage_count);
  const auto cut =
      std::ranges::find_if(stages, [](Stage stage) { return stage != Stage::temperature; });
  const auto cuts_by = [&](Stage stage) { return cut != stages.end() && *cut == stage; };
  if (opening.count > 1 && cuts_by(Stage::min_p) && program.min_keep <= 1) {
    const float scale = cut == stages.begin() ? scale_at(1) : program.scale;
    return {.kind = gap, .bound = program.log2_min_p / scale};
  }
  if (opening.count > 1) return {.kind = count, .count = opening.count};
  // With a top_k of 1 too, the first cut leaves one token.
  const bool greedy = (cuts_by(Stage::top_k) && program.top_k == 1) ||
                      (cut != stages.begin() && program.scale == 0 && program.dynatemp_range == 0);
  if (opening.mass_scale == 0)
    return {.kind = greedy && input.wants_token_only() ? best_token : none};
  if (cuts_by(Stage::top_p))
    return {.kind = nucleus, .bound = static_cast<float>(~program.top_p) * 0x1p-64F};
  return {.kind = cut == stages.end() && input.wants_token_only() ? plain_draw : mass};
}

void match_usual_stages(const Program& program, FastPath& plan) {
  const auto* slot = usual_stages.begin();
  for (const Stage stage : std::span(program.stages).first(program.stage_count)) {
    slot = std::find(slot, usual_stages.end(), stage);
    if (slot == usual_stages.end() || !program.is_common(stage)) return;
    plan.stages |= 1U << (slot++ - usual_stages.begin());
  }
  plan.is_usual = true;
}

}  // namespace

void plan_opening(const RowSource& source, bool summary_is_shared, RowDescriptor& descriptor) {
  const Program& program = descriptor.input.program;
  const bool scores = descriptor.input.task == Task::score;
  // If the stages need no weighing, an unedited row's first scan can serve its raw logprobs too.
  const bool raw = scores || (wants_raw_logprobs(program) && program.opening.mass_scale == 0 &&
                              source.is_unedited());
  descriptor.scan = ScanDescriptor::make(source, raw ? raw_opening() : program.opening, true);
  FastPath& plan = descriptor.fast_path;
  plan = scores ? FastPath{} : for_stages(descriptor.input, descriptor.scan);
  if (raw && (plan.kind == none || plan.kind == count)) {
    plan.count = std::max(plan.count, program.top_logprobs);
    plan.kind = plan.count > 0 ? count : mass;
  }
  if (draws_plainly(descriptor.input)) match_usual_stages(program, plan);
  if (!summary_is_shared) plan = {.count = plan.count};
  plan.most_groups = most_groups(source.size);
}

}  // namespace tombola::kernels::cuda
