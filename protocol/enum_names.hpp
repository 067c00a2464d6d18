#pragma once

// How bodies and snapshots spell the enumerators of `Params`. Each list is in the order of its
// enumeration, and a released name never changes.

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "tombola/params.hpp"

namespace tombola {

constexpr auto names_of(Profile /*type*/) {
  return std::to_array<std::string_view>({"vllm", "llama.cpp", "hf"});
}

constexpr auto names_of(Dialect /*type*/) {
  return std::to_array<std::string_view>(
      {"none", "llama-server", "vllm", "sglang", "aphrodite", "transformers"});
}

constexpr auto names_of(Stage /*type*/) {
  return std::to_array<std::string_view>({"temperature", "top_k", "top_p", "min_p", "top_n_sigma",
                                          "typical_p", "top_a", "epsilon_cutoff", "eta_cutoff",
                                          "xtc", "penalties", "dry", "top_h"});
}

constexpr auto names_of(LogprobsMode /*type*/) {
  return std::to_array<std::string_view>({"raw", "processed"});
}

constexpr auto names_of(DrawMethod /*type*/) {
  return std::to_array<std::string_view>({"cdf", "gumbel"});
}

constexpr auto names_of(RepetitionAction /*type*/) {
  return std::to_array<std::string_view>({"stop", "end_reasoning"});
}

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) {
  names_of(value);
};

/// Empty for a value that is no enumerator.
template <NamedEnum Enum>
std::string_view spelling(Enum value) {
  static constexpr auto names = names_of(Enum{});
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : std::string_view();
}

template <NamedEnum Enum>
std::optional<Enum> enumerator_named(std::string_view name) {
  static constexpr auto names = names_of(Enum{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return {};
  return static_cast<Enum>(found - names.begin());
}

}  // namespace tombola
