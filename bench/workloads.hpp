#pragma once

// The requests that the suites make.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/rows.hpp"
#include "tombola/request.hpp"

namespace tombola::bench {

/// Token `r - 1` has a probability in proportion to 1 / r.
std::vector<Token> zipf_history(std::int32_t length, std::int32_t vocabulary,
                                std::uint64_t seed = 1);

/// One token, repeated.
std::vector<Token> looping_history(std::int32_t length);

/// greedy, temperature, top_k, top_p, min_p, penalties and dry. `mixed` is made of these.
const std::vector<std::string>& common_cases();

/// One case for each of the less common stages.
const std::vector<std::string>& rare_cases();

/// The case that a row of `case_name` runs: the case itself, unless that is `mixed`.
std::string case_of_row(std::string_view case_name, std::int32_t row);

/// For a common or rare case, `mixed`, or `logprobs` (`top_k` with the best 20). Temperature comes
/// first. Every row has its own seed, and in `mixed` its own values.
Params case_params(std::string_view case_name, std::int32_t row = 0);

std::int32_t history_length(std::string_view case_name, std::int32_t row = 0);

/// `case_params`, with the row's own Zipf history as its prompt.
Request case_request(std::string_view case_name, std::int32_t vocabulary, std::int32_t row = 0);

}  // namespace tombola::bench
