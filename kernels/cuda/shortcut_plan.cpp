#include "kernels/cuda/shortcut_plan.hpp"

#include <algorithm>
#include <span>

#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {
namespace {

/// If the stages need no weighing, an unedited row's first scan can serve its raw logprobs too.
Opening first_opening(const DrawInput& input, const RowSource& source) {
  const Program& program = input.program;
  const bool serves_both = program.top_logprobs >= 0 && !program.processed_logprobs &&
                           program.opening.mass_scale == 0 && source.is_unedited();
  return input.task == Task::score || serves_both ? raw_opening() : program.opening;
}

Shortcut shortcut_for(const DrawInput& input, const ScanOrders& scan) {
  const Program& program = input.program;
  const auto stages = std::span(program.stages).first(program.stage_count);
  const bool whole_octets =
      reinterpret_cast<std::uintptr_t>(scan.row.logits) % 16 == 0 && scan.row.size % 8 == 0;
  const auto common = [&](Stage stage) { return program.is_common(stage); };
  if (!input.wants_token_only() || !whole_octets || !std::ranges::all_of(stages, common)) return {};

  Shortcut way{.taken = true, .weighs = scan.weigher.scale != 0};
  const auto cut =
      std::ranges::find_if(stages, [](Stage stage) { return stage != Stage::temperature; });
  if (scan.defers_edits) {
    way.count = count_before_edits(program.opening.count);
  } else if (cut != stages.end() && *cut == Stage::min_p && program.min_keep <= 1) {
    way.gap = program.log2_min_p / (cut == stages.begin() ? scale_at(1) : program.scale);
  } else if (cut != stages.end()) {
    way.count = way.weighs ? enough_for_most_nuclei : program.opening.count;
  }
  return way.count <= limits::max_top_logprobs ? way : Shortcut{};
}

}  // namespace

void plan_opening(const RowSource& source, RowOrders& orders) {
  orders.scan = ScanOrders::make(source, first_opening(orders.input, source));
  orders.shortcut = shortcut_for(orders.input, orders.scan);
}

}  // namespace tombola::kernels::cuda
