#include "kernels/sequence/beam_search.hpp"

#include <algorithm>
#include <tuple>

#include "kernels/stages/portable.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

/// Enough that a beam can fill the group by itself, although its best tokens all stop it.
std::int32_t candidates_per_beam(const Params& params, const Vocabulary& vocabulary) {
  // Any number of tokens may complete a stop string.
  if (!params.stop.empty()) return limits::max_top_logprobs;
  const auto width = static_cast<std::size_t>(params.beam_width);
  const std::size_t stops =
      params.stop_token_ids.size() + params.stop_sequences.size() + vocabulary.end_tokens.size();
  return static_cast<std::int32_t>(
      std::min<std::size_t>(width + std::max(width, stops), limits::max_top_logprobs));
}

}  // namespace

Program BeamSearch::program_for(const Params& params, const Vocabulary& vocabulary) {
  // By a temperature of 0 a client asks for no randomness, and a search has none anyway. As a stage
  // it would leave each beam one candidate.
  std::optional<Params> untempered;
  if (params.temperature == 0 && params.dynatemp_range == 0) {
    untempered.emplace(params).temperature = 1;
  }
  Program program = compile_program(untempered ? *untempered : params, vocabulary.size);
  program.top_logprobs = candidates_per_beam(params, vocabulary);
  program.processed_logprobs = true;
  return program;
}

BeamSearch::BeamSearch(const Params& params)
    : wanted_(static_cast<std::size_t>(params.n)),
      length_penalty_(params.length_penalty),
      early_stopping_(params.early_stopping),
      beams_(static_cast<std::size_t>(params.beam_width)) {
  beams_.front().emplace();
}

std::vector<std::optional<BeamSearch::Move>> BeamSearch::advance(
    std::span<const std::vector<TokenLogprob>> candidates, const Probe& probe) {
  std::vector<Child> children = choose(candidates, probe);
  std::vector<std::optional<Move>> moves(beams_.size());
  std::ranges::fill(beams_, std::nullopt);

  // Without early stopping, the search goes on while the best live beam, scored as it stands,
  // would displace a hypothesis.
  over_ = children.empty() ||
          (hypotheses_.size() == beams_.size() &&
           (early_stopping_ || children.front().path.score <= hypotheses_.back().score));
  if (over_) return moves;

  const auto place = [&](Child& child, std::size_t beam) {
    moves[beam] = Move{child.parent, child.path.tokens.back()};
    beams_[beam] = std::move(child.path);
  };
  std::vector<Child*> younger;
  for (Child& child : children) {
    if (live(child.parent)) {
      younger.push_back(&child);
    } else {
      place(child, child.parent);
    }
  }
  std::size_t vacant = 0;
  for (Child* child : younger) {
    while (live(vacant)) ++vacant;
    place(*child, vacant);
  }
  return moves;
}

std::vector<BeamSearch::Child> BeamSearch::choose(
    std::span<const std::vector<TokenLogprob>> candidates, const Probe& probe) {
  std::vector<std::tuple<double, std::size_t, Token>> ranking;  // By cost, beam and token.
  for (std::size_t beam = 0; beam < beams_.size(); ++beam) {
    if (!live(beam)) continue;
    for (const auto& [token, logprob] : candidates[beam]) {
      ranking.emplace_back(-(beams_[beam]->logprob + logprob), beam, token);
    }
  }
  std::ranges::sort(ranking);

  std::vector<Child> children;
  for (std::size_t rank = 0; rank < ranking.size() && children.size() < beams_.size(); ++rank) {
    const auto [cost, parent, token] = ranking[rank];
    const History::Appended appended = probe(parent, token);
    // An ending counts only if it would have earned a beam. At the length limit all of them end.
    if (appended.finish == Finish::length && rank >= beams_.size()) break;
    if (appended.finish != Finish::none && rank >= beams_.size()) continue;
    Hypothesis path = *beams_[parent];
    path.tokens.push_back(token);
    path.text += appended.text;
    path.finish = appended.finish;
    path.logprob = -cost;
    // Not std::pow, whose last bit differs between systems and could change the winner.
    const double divisor =
        portable_exp2(length_penalty_ * portable_log2(static_cast<double>(path.tokens.size())));
    path.score = cost == 0 ? 0 : -cost / divisor;
    if (path.finish == Finish::none) {
      children.push_back({parent, std::move(path)});
    } else {
      keep(std::move(path));
    }
  }
  return children;
}

std::vector<Hypothesis> BeamSearch::take_hypotheses() {
  hypotheses_.resize(std::min(wanted_, hypotheses_.size()));
  return std::move(hypotheses_);
}

void BeamSearch::keep(Hypothesis hypothesis) {
  const auto place =
      std::ranges::upper_bound(hypotheses_, hypothesis.score, std::greater{}, &Hypothesis::score);
  hypotheses_.insert(place, std::move(hypothesis));
  if (hypotheses_.size() > beams_.size()) hypotheses_.pop_back();
}

}  // namespace tombola::kernels
