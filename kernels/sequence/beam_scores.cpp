#include "kernels/sequence/beam_scores.hpp"

#include <algorithm>

#include "protocol/effects.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

std::int32_t candidates_per_beam(const Params& params, const Vocabulary& vocabulary) {
  // vLLM looks at exactly these. An end token among them counts, however low it ranks.
  if (rules_of(params).beams == BeamRules::vllm) {
    return params.allowed_token_ids ? limits::max_top_logprobs : 2 * params.beam_width;
  }
  // Any number of tokens may complete a stop string, be drawn, or rise past penalised ones.
  if (!params.stop.empty() || samples_beams(params) || penalises_beam_scores(params)) {
    return limits::max_top_logprobs;
  }
  // Enough that a beam can fill the group by itself, although its best tokens all stop it.
  const auto width = static_cast<std::size_t>(params.beam_width);
  const std::size_t stops =
      params.stop_token_ids.size() + params.stop_sequences.size() + vocabulary.end_tokens.size();
  return static_cast<std::int32_t>(
      std::min<std::size_t>(width + std::max(width, stops), limits::max_top_logprobs));
}

}  // namespace

Program beam_program(const Params& params, const Vocabulary& vocabulary) {
  const bool is_ours = rules_of(params).beams == BeamRules::tombola;
  Params stages = params;
  if (samples_beams(params)) {
    // transformers leaves each beam a token that does not end it.
    const std::size_t ends =
        params.stop_token_ids.size() + (params.ignore_eos ? 0 : vocabulary.end_tokens.size());
    const auto least = std::clamp<std::size_t>(ends + 1, 2, limits::max_top_logprobs);
    stages.min_keep = std::max(params.min_keep, static_cast<std::int32_t>(least));
  } else if (!is_ours) {
    stages.samplers.emplace();
  } else if (params.temperature == 0 && params.dynatemp_range == 0) {
    // By a temperature of 0 a client asks for no randomness, and a search has none anyway. As a
    // stage it would leave each beam one candidate.
    stages.temperature = 1;
  }
  Program program = compile_program(stages, vocabulary.size);
  program.top_logprobs = candidates_per_beam(params, vocabulary);
  program.processed_logprobs = true;
  program.pick = is_ours ? Pick::draw : Pick::best_with_raw_logprob;
  return program;
}

std::vector<TokenLogprob> candidate_scores(Logprobs answer, const Params& params,
                                           const History& history) {
  std::vector<TokenLogprob>& scores = answer.top;
  if (rules_of(params).beams == BeamRules::tombola || scores.empty()) return std::move(scores);

  // The engines edit raw logprobs and do not renormalise. That differs from the processed logprobs
  // by a constant, which the best token gives.
  const auto edit_of = [&](const TokenLogprob& entry) { return history.edits().get(entry.token); };
  double best = history.rule().apply(answer.logprob, edit_of(scores.front()));
  if (samples_beams(params) && is_listed(params, Stage::temperature)) best /= params.temperature;
  const double shift = best - scores.front().logprob;
  const EditRule repetition{
      .repetition = penalises_beam_scores(params) ? narrowed(params.repetition_penalty) : 1};
  for (TokenLogprob& entry : scores) {
    entry.logprob = repetition.apply(narrowed(entry.logprob + shift),
                                     {.marks = edit_of(entry).marks & Edit::seen});
  }
  return std::move(scores);
}

}  // namespace tombola::kernels
