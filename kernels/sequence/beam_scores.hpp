#pragma once

// What a beam asks of its row, and how the answer becomes the scores of its candidates.

#include <vector>

#include "kernels/history/history.hpp"
#include "kernels/stages/program.hpp"
#include "tombola/event.hpp"

namespace tombola::kernels {

/// The program that lists a beam's candidates, as processed logprobs.
Program beam_program(const Params& params, const Vocabulary& vocabulary);

/// What each candidate adds to its beam's sum. `answer` is what `beam_program` reported.
std::vector<TokenLogprob> candidate_scores(Logprobs answer, const Params& params,
                                           const History& history);

}  // namespace tombola::kernels
