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

/// Draws rows for one sequence, which commits each token.
class Drawer {
 public:
  Drawer(const Params& params, const Rows& rows, bool scalar) : rows_(rows), scalar_(scalar) {
    row_.sequence = kernels::Sequence(
        std::make_shared<kernels::Lexicon>(Vocabulary{.size = rows.kind.vocabulary}),
        {.params = params}, params.seed.value_or(0), {});
    row_.input.dtype = rows.dtype;
  }

  const Event& draw(std::size_t index) {
    row_.input.logits.assign(1, rows_.row(index));
    row_.events.clear();
    kernels::draw_on_cpu(row_, scalar_);
    require(row_.events.front().status);
    return row_.events.front();
  }

  Contender contender() {
    return per_row(rows_, our_rows_per_turn, [this](std::size_t index) { draw(index); });
  }

 private:
  const Rows& rows_;
  bool scalar_;
  kernels::SequenceRow row_;
};

void time_option(const Option& option, const Rows& rows, bool scalar, Rounds rounds, Cell& cell) {
  const Params base = case_params(option.base_case);
  Params with_option = base;
  option.set(with_option);
  Drawer with(with_option, rows, scalar);
  Drawer without(base, rows, scalar);

  Drawer plainest(with_option, rows, true);
  const Event& found = with.draw(0);
  const Event& wanted = plainest.draw(0);
  require(found.token == wanted.token && found.entropy == wanted.entropy &&
              found.sampling_mask == wanted.sampling_mask,
          "the first event differs from the scalar kernels'");

  const std::vector<double> times_us =
      interleaved_medians({with.contender(), without.contender()}, rounds);
  cell.ours_us = times_us[0];
  cell.peer_us = times_us[1];
  cell.peer = std::string("our ") + option.base_case;
  cell.target = at_most(times_us[0], option.most_ratio, times_us[1], cell.peer);
}

}  // namespace

void run_option_cells(Run& run, bool scalar, Rounds rounds) {
  const auto run_cells = [&](RowKind kind, DType dtype) {
    std::optional<Rows> rows;
    for (const Option& option : options) {
      run.cell({option.name, name(kind.shape), kind.vocabulary, name(dtype)}, [&](Cell& cell) {
        if (!rows) rows.emplace(kind, dtype);
        time_option(option, *rows, scalar, rounds, cell);
      });
    }
  };
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const RowKind kind : targeted_kinds()) run_cells(kind, dtype);
  }
  for (const RowKind kind : untargeted_kinds()) {
    if (kind.shape == Shape::real) run_cells(kind, DType::f32);
  }
}

}  // namespace tombola::bench
