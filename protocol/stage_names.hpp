#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/params.hpp"

namespace tombola {

/// In lower case, and with `_` for `-`.
std::string plain_spelling(std::string_view name);

/// The stages that an entry of an engine's list stands for, whatever its case, and with `-` or `_`.
/// Empty for a sampler that has no place in our order; nothing for an unknown name.
std::optional<std::vector<Stage>> stages_named(std::string_view name);

/// llama-server may write its list as one letter for each sampler. Empty if it is unknown.
std::string_view sampler_with_letter(char letter);

/// Aphrodite may write its list as numbers. Empty if it is unknown.
std::string_view sampler_with_number(int number);

}  // namespace tombola
