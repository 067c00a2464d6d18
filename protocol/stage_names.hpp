#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tombola/params.hpp"

namespace tombola {

/// The enumerator's own spelling.
std::string_view name(Stage stage);

/// In lower case, and with `_` for `-`.
std::string plain_spelling(std::string_view name);

/// The stages that an entry of an engine's list stands for, whatever its case, and with `-` or `_`.
/// Empty for a sampler that has no place in our order; nothing for an unknown name.
std::optional<std::span<const Stage>> stages_named(std::string_view name);

/// llama-server may write its list as one letter for each sampler. Empty if it is unknown.
std::string_view sampler_with_letter(char letter);

/// Aphrodite may write its list as numbers. Empty if it is unknown.
std::string_view sampler_with_number(int number);

}  // namespace tombola
