#include "kernels/sequence/beam_search.hpp"

#include <algorithm>
#include <tuple>

#include "kernels/stages/philox.hpp"
#include "kernels/stages/portable.hpp"
#include "kernels/stages/weight.hpp"
#include "protocol/effects.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

/// Gumbel noise. Ranking by logprob plus this draws from the candidates without replacement.
double gumbel(std::uint64_t key, std::size_t beam, Token token) {
  const PhiloxWords words =
      philox({static_cast<std::uint32_t>(beam), static_cast<std::uint32_t>(token), 0, 0}, key);
  const double uniform = (words.w0 + 0.5) * 0x1p-32;
  return -portable_log2(-portable_log2(uniform) * ln_2) * ln_2;
}

}  // namespace

BeamSearch::BeamSearch(const Params& params)
    : wanted_(static_cast<std::size_t>(params.n)),
      length_penalty_(params.length_penalty),
      early_stopping_(params.early_stopping),
      exhaustive_(params.exhaustive_search || rules_of(params).beams == BeamRules::vllm),
      samples_(samples_beams(params)),
      rules_(rules_of(params).beams),
      max_length_(static_cast<std::size_t>(params.max_tokens.value_or(limits::max_history))),
      beams_(static_cast<std::size_t>(params.beam_width)) {
  beams_.front().emplace();
}

std::vector<std::optional<BeamSearch::Move>> BeamSearch::advance(const Step& step) {
  std::vector<Child> children = choose(step);
  std::vector<std::optional<Move>> moves(beams_.size());
  std::ranges::fill(beams_, std::nullopt);

  over_ = children.empty() || (hypotheses_.size() == beams_.size() &&
                               (early_stopping_ || !could_improve(children.front().path)));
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

/// Whether the beam would displace a hypothesis: scored as it stands, or in an exhaustive search at
/// the length that suits it best.
bool BeamSearch::could_improve(const Hypothesis& best_live) const {
  const bool gains_by_length = exhaustive_ && length_penalty_ > 0;
  const double score = gains_by_length ? score_of(best_live.logprob, max_length_) : best_live.score;
  return score > hypotheses_.back().score;
}

double BeamSearch::score_of(double logprob, std::size_t length) const {
  // Not std::pow, whose last bit differs between systems and could change the winner.
  const double divisor =
      portable_exp2(length_penalty_ * portable_log2(static_cast<double>(length)));
  return logprob == 0 ? 0 : logprob / divisor;
}

std::vector<BeamSearch::Candidate> BeamSearch::ranked(const Step& step) const {
  std::vector<Candidate> ranking;
  for (std::size_t beam = 0; beam < beams_.size(); ++beam) {
    if (!live(beam)) continue;
    for (const auto& [token, logprob] : step.candidates[beam]) {
      const double sum = beams_[beam]->logprob + logprob;
      ranking.push_back(
          {sum, samples_ ? sum + gumbel(step.random_bits, beam, token) : sum, beam, token});
    }
  }
  std::ranges::sort(ranking, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.priority, candidate.beam, candidate.token);
  });
  if (samples_) {
    // transformers draws so many that the group is full even if each beam's end tokens are drawn.
    const std::size_t drawn = std::max<std::size_t>(2, 1 + step.stop_tokens.size()) * beams_.size();
    ranking.resize(std::min(ranking.size(), drawn));
    std::ranges::stable_sort(ranking, std::greater{}, &Candidate::logprob);
  }
  return ranking;
}

/// Keeps the candidates that end, and returns the best of the others, best first.
std::vector<BeamSearch::Child> BeamSearch::choose(const Step& step) {
  const std::size_t width = beams_.size();
  const std::vector<Candidate> ranking = ranked(step);
  std::vector<Child> children;
  for (std::size_t rank = 0; rank < ranking.size(); ++rank) {
    const auto [logprob, priority, parent, token] = ranking[rank];
    // An ending counts only if it would have earned a beam, except that vLLM counts every one.
    const bool may_end = rank < width || (rules_ == BeamRules::vllm &&
                                          std::ranges::binary_search(step.stop_tokens, token));
    if (!may_end && children.size() == width) continue;
    const History::Appended appended = step.probe(parent, token);
    if (!may_end && appended.finish == Finish::length) break;  // At the limit, all of them end.
    if (!may_end && appended.finish != Finish::none) continue;
    Hypothesis path = *beams_[parent];
    path.tokens.push_back(token);
    path.text += appended.text;
    path.finish = appended.finish;
    path.logprob = logprob;
    path.score = score_of(logprob, path.tokens.size());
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
