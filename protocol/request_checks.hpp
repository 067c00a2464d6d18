#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/request.hpp"

namespace tombola {

/// The checks that need no vocabulary. A message begins with the name of the field.
Status validate_ranges(const Params& params);

struct Parameter;
Status validate_range(const Parameter& parameter, const Params& params);

Status validate(const Vocabulary& vocabulary);

/// A prompt may hold ids outside the vocabulary, as placeholders for images. This refuses them.
Status refuse_placeholders(std::span<const Token> prompt, std::int32_t vocabulary_size);

/// The parameters, the tokens and the sample index. Quick enough for the host's thread.
Status validate(const Request& request, const Vocabulary& vocabulary);

/// The most that a token of history adds to a sequence's state. Mirostat and adaptive-p steer: they
/// keep a number for each token, so that they can roll back.
inline std::int64_t history_token_bytes(bool steers) { return steers ? 40 : 32; }

/// What one sequence counts towards `limits::max_state_bytes`, with all that it shares.
std::int64_t state_bytes(const Params& params, std::size_t history_tokens,
                         std::int32_t vocabulary_size);
std::int64_t state_bytes(const Request& request, std::int32_t vocabulary_size);

/// `busy` if that much state is past the limit.
Status room_for_state(std::int64_t bytes);

/// One for each parameter that is set but has no effect, or not the one that it asks for.
std::vector<std::string> warnings_for(const Params& params);

/// "`field` is past limits::`limit_name` (`limit`)", as `invalid_argument`.
Status past_limit(std::string_view field, std::string_view limit_name, std::int64_t limit);

}  // namespace tombola
