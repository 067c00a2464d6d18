// One sequence on one thread: microseconds for a row, from its logits to the next plan.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <optional>
#include <sstream>

#include "bench/cpu/option_cells.hpp"
#include "bench/cpu/peers.hpp"
#include "bench/cpu/rows_in_rotation.hpp"
#include "bench/suite.hpp"
#include "bench/timing.hpp"
#include "bench/workloads.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/history/history.hpp"

namespace tombola::bench {
namespace {

using kernels::CpuBackend;
using kernels::Isa;

constexpr int plans_per_turn = 64;
constexpr int peer_rows_per_turn = 5;

/// llama.cpp adds up a row in single precision, which moves the edge of a wide nucleus, and keeps
/// 39 of 40 equal tokens where 38 have exactly the mass.
constexpr double peer_tolerance = 0.03;

constexpr double rare_stage_gain = 5;
constexpr double cliff_factor = 3;

double target_gain(const std::string& case_name) {
  static const std::map<std::string, double> gains = {
      {"greedy", 12}, {"temperature", 15}, {"top_k", 10}, {"top_p", 15},
      {"min_p", 12},  {"penalties", 30},   {"dry", 50}};
  const auto found = gains.find(case_name);
  return found != gains.end() ? found->second : rare_stage_gain;
}

/// Besides the shared cases, two that keep much of the row.
Request request_of(const std::string& case_name, std::int32_t vocabulary) {
  if (case_name != "top_k_20000" && case_name != "top_p_0.999") {
    return case_request(case_name, vocabulary);
  }
  Request request = case_request("temperature", vocabulary);
  if (case_name == "top_k_20000") request.params.top_k = 20'000;
  if (case_name == "top_p_0.999") request.params.top_p = 0.999;
  return request;
}

Isa isa_named(const std::string& wanted) {
  if (wanted == "auto") return kernels::supported_isas().back();
  std::string names = "auto";
  for (const Isa isa : kernels::supported_isas()) {
    if (name(isa) == wanted) return isa;
    names.append(", ").append(name(isa));
  }
  throw std::runtime_error("--isa: this processor runs only " + names);
}

kernels::History history_of(const Request& request, std::int32_t vocabulary) {
  return {std::make_shared<kernels::Lexicon>(Vocabulary{.size = vocabulary}),
          std::make_shared<Params>(request.params),
          request.prompt,
          {}};
}

/// One sequence on our kernels.
class Decoder {
 public:
  Decoder(const Request& request, const Rows& rows, Isa isa)
      : rows_(rows),
        seed_(*request.params.seed),
        history_(history_of(request, rows.kind.vocabulary)),
        backend_(isa),
        top_(request.params.logprobs.value_or(0)) {
    input_.program = kernels::compile_program(request.params, rows.kind.vocabulary);
    input_.steering = input_.program.initial_steering();
  }

  Token step(std::size_t row, float* probabilities = nullptr) {
    const auto position = static_cast<std::int32_t>(history_.output().size());
    input_.random = kernels::RandomBits::make(seed_, position, 0);
    input_.probabilities = probabilities;
    const kernels::DrawResult result =
        backend_.draw({rows_.row(row), rows_.dtype, rows_.kind.vocabulary, nullptr,
                       &history_.edits(), history_.rule()},
                      input_, top_.data());
    if (result.code != Code::ok) throw std::runtime_error(std::string(name(result.code)));
    input_.steering = result.steering;
    history_.append(result.token);
    history_.plan();
    return result.token;
  }

 private:
  const Rows& rows_;
  std::uint64_t seed_;
  kernels::History history_;
  CpuBackend backend_;
  kernels::DrawInput input_;
  std::vector<TokenLogprob> top_;
};

/// Total variation between the sorted lists, since llama.cpp breaks ties in no fixed way.
double distance(std::vector<float> ours, std::vector<float> theirs) {
  std::erase(ours, 0);
  const std::size_t size = std::max(ours.size(), theirs.size());
  for (std::vector<float>* list : {&ours, &theirs}) {
    std::ranges::sort(*list, std::greater<>());
    list->resize(size);
  }
  double sum = 0;
  for (std::size_t i = 0; i < size; ++i) sum += std::abs(ours[i] - theirs[i]);
  return sum / 2;
}

void check_first_step(const Request& request, const Rows& rows, Decoder& ours, Peers& peers) {
  std::vector<float> probabilities(rows.kind.vocabulary);
  std::vector<float> expected(rows.kind.vocabulary);
  const Token token = ours.step(0, probabilities.data());
  require(token == Decoder(request, rows, Isa::scalar).step(0, expected.data()) &&
              probabilities == expected,
          "the scalar kernels disagree");
  for (Peer& peer : peers.routes) {
    peer.step(rows.floats(0));
    const double apart = distance(probabilities, peer.probabilities());
    require(apart <= peer_tolerance, peer.route + " differs by " + std::to_string(apart));
  }
}

/// Takes a piece from each quarter in turn, as the kernels do.
void read_row_in_streams(const Rows& rows, std::size_t index) {
  constexpr std::size_t piece = 1024;
  constexpr std::size_t streams = 4;
  const auto* bytes = static_cast<const std::byte*>(rows.row(index));
  const std::size_t stream_bytes = rows.row_bytes / (streams * piece) * piece;
  for (std::size_t at = 0; at < stream_bytes; at += piece) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      read_bytes(bytes + stream * stream_bytes + at, piece);
    }
  }
  read_bytes(bytes + streams * stream_bytes, rows.row_bytes - streams * stream_bytes);
}

class CpuSuite {
 public:
  explicit CpuSuite(Run& run) : run_(run), isa_(isa_named(run.isa())) {}

  void run() {
    for (const RowKind kind : targeted_kinds()) {
      draw_cells(common_cases(), kind, DType::f32, [&](Cell& cell) {
        cell.target = faster_than_peer(cell, target_gain(cell.key.case_name));
        slowest_targeted_us_ = std::max(slowest_targeted_us_, *cell.ours_us);
      });
    }
    for (const RowKind kind : targeted_kinds()) {
      draw_cells(rare_cases(), kind, DType::f32,
                 [](Cell& cell) { cell.target = faster_than_peer(cell, rare_stage_gain); });
    }
    if (run_.quick()) return;

    const auto no_cliff = [&](Cell& cell) {
      if (slowest_targeted_us_ == 0) return;
      const double limit_us = slowest_targeted_us_ * cell.key.vocab / standard_vocabulary;
      cell.target = at_most(*cell.ours_us, cliff_factor, limit_us, "our slowest common case");
    };
    for (const RowKind kind : targeted_kinds()) {
      draw_cells({"logprobs", "top_k_20000", "top_p_0.999"}, kind, DType::f32, no_cliff);
      draw_cells(common_cases(), kind, DType::f16, no_cliff);
      draw_cells(common_cases(), kind, DType::bf16, no_cliff);
    }
    for (const RowKind kind : untargeted_kinds()) {
      draw_cells(common_cases(), kind, DType::f32, no_cliff);
    }
    draw_cells(common_cases(), {Shape::flat}, DType::bf16, no_cliff);
    run_option_cells(run_, isa_ == Isa::scalar, rounds());
    for (const bool looping : {false, true}) {
      plan_cell("plan_1k", 1024, looping);
      plan_cell("plan_32k", 32'768, looping);
      plan_cell("plan_320k", 327'680, looping);
    }
  }

 private:
  Rounds rounds() const { return {.warm_up = 1, .timed = run_.quick() ? 7 : 11}; }

  void draw_cells(const std::vector<std::string>& cases, RowKind kind, DType dtype,
                  const std::function<void(Cell&)>& judge) {
    std::optional<Rows> rows;
    for (const std::string& case_name : cases) {
      run_.cell({case_name, name(kind.shape), kind.vocabulary, name(dtype)}, [&](Cell& cell) {
        if (!rows) rows.emplace(kind, dtype);
        time_draws(request_of(case_name, kind.vocabulary), *rows, cell);
        judge(cell);
      });
    }
  }

  void time_draws(const Request& request, const Rows& rows, Cell& cell) const {
    Decoder ours(request, rows, isa_);
    Peers peers = make_peers(request, rows.kind.vocabulary);
    check_first_step(request, rows, ours, peers);

    std::vector<Contender> contenders = {
        per_row(rows, our_rows_per_turn, [&](std::size_t row) { ours.step(row); }),
        per_row(rows, our_rows_per_turn, [&](std::size_t row) { read_row(rows, row); }),
        per_row(rows, our_rows_per_turn, [&](std::size_t row) { read_row_in_streams(rows, row); })};
    const auto first_peer = std::ssize(contenders);
    for (Peer& peer : peers.routes) {
      contenders.push_back(per_row(rows, peer_rows_per_turn, [&rows, &peer](std::size_t row) {
        peer.step(rows.floats(row));
      }));
    }
    const std::vector<double> times_us = interleaved_medians(contenders, rounds());
    cell.ours_us = times_us[0];
    cell.floor_us = std::min(times_us[1], times_us[2]);
    cell.note = name(isa_);
    cell.peer = peers.why_none;
    if (peers.routes.empty()) return;
    const auto fastest = std::min_element(times_us.begin() + first_peer, times_us.end());
    cell.peer_us = *fastest;
    for (auto time_us = times_us.begin() + first_peer; time_us != times_us.end(); ++time_us) {
      const std::string& route = peers.routes[time_us - times_us.begin() - first_peer].route;
      if (time_us == fastest) {
        cell.peer = "llama.cpp, " + route;
      } else {
        cell.note += "; llama.cpp, " + route + ": " + std::to_string(std::lround(*time_us)) + " us";
      }
    }
  }

  /// Commit and plan alone, with the `dry` case's parameters, on text that goes on as it began.
  void plan_cell(const std::string& case_name, std::int32_t length, bool looping) {
    run_.cell({case_name, looping ? "looping" : "zipf"}, [&](Cell& cell) {
      const std::int32_t total = length + (rounds().warm_up + rounds().timed) * plans_per_turn;
      const std::vector<Token> text =
          looping ? looping_history(total) : zipf_history(total, standard_vocabulary);
      Request request{.params = case_params("dry"),
                      .prompt = {text.begin(), text.begin() + length}};
      kernels::History history = history_of(request, standard_vocabulary);
      // A turn gives its mean, since a few tokens cost far more than the rest.
      const Contender commit = [&] {
        const double turn_us = wall_time_us([&] {
          for (int i = 0; i < plans_per_turn; ++i) {
            history.append(text[length + history.output().size()]);
            history.plan();
          }
        });
        return turn_us / plans_per_turn;
      };
      cell.ours_us = interleaved_medians({commit}, rounds())[0];

      request.prompt = text;
      const kernels::History fresh = history_of(request, standard_vocabulary);
      for (Token token = 0; token < standard_vocabulary; ++token) {
        require(history.edits().get(token) == fresh.edits().get(token), "a fresh plan differs");
      }
    });
  }

  Run& run_;
  Isa isa_;
  double slowest_targeted_us_ = 0;
};

const bool registered = register_suite("cpu", [](Run& run) { CpuSuite(run).run(); });

}  // namespace
}  // namespace tombola::bench
