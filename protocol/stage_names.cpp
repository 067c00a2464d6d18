#include "protocol/stage_names.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "protocol/enum_names.hpp"

namespace tombola {
namespace {

struct Spelling {
  std::string_view name;
  std::array<Stage, 2> stages{};
  std::size_t count = 1;
};

using enum Stage;

/// Other engines' names. Ours are in enum_names.hpp.
constexpr auto spellings = std::to_array<Spelling>({
    {"temp", {temperature}},
    {"nucleus", {top_p}},
    {"top_p_top_k", {top_k, top_p}, 2},
    {"top_nsigma", {top_n_sigma}},
    {"nsigma", {top_n_sigma}},
    {"typ_p", {typical_p}},
    {"typ", {typical_p}},
    {"typical", {typical_p}},
    {"epsilon", {epsilon_cutoff}},
    {"eta", {eta_cutoff}},
    {"adaptive_p", {}, 0},
    {"no_repeat_ngram", {}, 0},
    {"infill", {}, 0},
    {"tfs", {}, 0},
    {"tfs_z", {}, 0},
    {"quadratic", {}, 0},
});

}  // namespace

std::string plain_spelling(std::string_view name) {
  std::string plain(name);
  for (char& letter : plain) {
    if (letter == '-') letter = '_';
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return plain;
}

std::optional<std::vector<Stage>> stages_named(std::string_view name) {
  const std::string plain = plain_spelling(name);
  if (const auto stage = enumerator_named<Stage>(plain)) return std::vector{*stage};
  const auto* const found = std::ranges::find(spellings, plain, &Spelling::name);
  if (found == spellings.end()) return {};
  return std::vector(found->stages.begin(), found->stages.begin() + found->count);
}

std::string_view sampler_with_letter(char letter) {
  switch (letter) {
    case 'a': return "adaptive_p";
    case 'd': return "dry";
    case 'e': return "penalties";
    case 'f': return "tfs_z";
    case 'i': return "infill";
    case 'k': return "top_k";
    case 'm': return "min_p";
    case 'p': return "top_p";
    case 's': return "top_n_sigma";
    case 't': return "temperature";
    case 'x': return "xtc";
    case 'y': return "typical_p";
    default: return {};
  }
}

std::string_view sampler_with_number(int number) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"top_p_top_k", "top_a", "min_p", "tfs", "typical_p", "temperature", "penalties", "dry",
       "no_repeat_ngram", "top_n_sigma", "eta_cutoff", "epsilon_cutoff", "quadratic", "xtc"});
  return number >= 0 && number < std::ssize(names) ? names[number] : std::string_view();
}

}  // namespace tombola
