#pragma once

// Between llama.cpp's array of candidates, which interleaves ids, logits and probabilities, and
// Tombola's plain rows.

#include <llama.h>

#include <limits>
#include <span>

#include "tombola/status.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::llama {

inline constexpr float masked = -std::numeric_limits<float>::infinity();

/// How candidates lie in their array.
enum class Layout : std::uint8_t {
  by_token,  ///< Each is at the index of its token, as before any sampler has cut or sorted them.
  any,
};

/// Writes each candidate's logit at its token's place. Tokens that are missing are masked.
Result<Layout> copy_to_row(const llama_token_data_array& candidates, std::span<float> row);

/// Drops the candidates whose entry of `probabilities` is 0, and gives the others theirs.
void keep_survivors(llama_token_data_array& candidates, Layout layout,
                    std::span<const float> probabilities);

/// Null if the token is no candidate.
llama_token_data* find(const llama_token_data_array& candidates, Token token);

/// Moves `choice`, which is one of the candidates, to the front, and selects it.
void select(llama_token_data_array& candidates, llama_token_data& choice);

/// Selects `choice`, which is one of the candidates, and drops the others.
void select_alone(llama_token_data_array& candidates, llama_token_data& choice);

}  // namespace tombola::llama
