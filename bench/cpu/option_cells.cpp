#include "bench/cpu/option_cells.hpp"

#include <array>
#include <optional>

#include "bench/cpu/rows_in_rotation.hpp"
#include "bench/workloads.hpp"
#include "kernels/sequence/cpu_row.hpp"

namespace tombola::bench {
namespace {

struct Option {
  const char* name;
  const char* base_case;
  double most_ratio;
  void (*set)(Params&);
};

void set_gumbel(Params& params) { params.draw = DrawMethod::gumbel; }

void set_rollout(Params& params) {
  params.logprobs = 0;
  params.logprobs_mode = LogprobsMode::processed;
  params.return_entropy = params.return_sampling_mask = true;
}

constexpr std::array options{Option{"gumbel_temperature", "temperature", 1.15, set_gumbel},
                             Option{"gumbel_top_k", "top_k", 1.15, set_gumbel},
                             Option{"gumbel_top_p", "top_p", 1.15, set_gumbel},
                             Option{"gumbel_min_p", "min_p", 1.15, set_gumbel},
                             Option{"rollout_top_p", "top_p", 1.25, set_rollout}};

Contender drawer(const Params& params, const Rows& rows, bool scalar) {
  const auto row = std::make_shared<kernels::SequenceRow>();
  row->sequence = kernels::Sequence(
      std::make_shared<kernels::Lexicon>(Vocabulary{.size = rows.kind.vocabulary}),
      {.params = params}, params.seed.value_or(0), {});
  return per_row(rows, our_rows_per_turn, [row, &rows, scalar](std::size_t index) {
    row->input.logits.assign(1, rows.row(index));
    row->events.clear();
    kernels::draw_on_cpu(*row, scalar);
    if (!row->events.front().token) throw std::runtime_error(row->events.front().status.message);
  });
}

}  // namespace

void run_option_cells(Run& run, bool scalar, Rounds rounds) {
  for (const RowKind kind : targeted_kinds()) {
    std::optional<Rows> rows;
    for (const Option& option : options) {
      run.cell({option.name, name(kind.shape), kind.vocabulary, name(DType::f32)}, [&](Cell& cell) {
        if (!rows) rows.emplace(kind, DType::f32);
        const Params base = case_params(option.base_case);
        Params with_option = base;
        option.set(with_option);
        const std::vector<double> times_us = interleaved_medians(
            {drawer(with_option, *rows, scalar), drawer(base, *rows, scalar)}, rounds);
        cell.ours_us = times_us[0];
        cell.peer_us = times_us[1];
        cell.peer = std::string("our ") + option.base_case;
        cell.target = at_most(times_us[0], option.most_ratio, times_us[1], cell.peer);
      });
    }
  }
}

}  // namespace tombola::bench
