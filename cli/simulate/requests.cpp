#include "cli/simulate/requests.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <random>

namespace tombola::cli {
namespace {

struct Case {
  std::string_view name;
  void (*set)(Params&);
};

void set_top_k(Params& params) {
  params.top_k = 40;
  params.top_p = 0.95;
}

void set_penalties(Params& params) {
  set_top_k(params);
  params.repetition_penalty = 1.1;
  params.frequency_penalty = 0.1;
  params.presence_penalty = 0.1;
  params.repeat_last_n = -1;
}

void set_dry(Params& params) {
  set_penalties(params);
  params.dry_multiplier = 0.8;
}

constexpr std::array<Case, 7> cases{{
    {"greedy", [](Params& params) { params.temperature = 0; }},
    {"temperature", [](Params& /*params*/) {}},
    {"top_k", set_top_k},
    {"top_p", [](Params& params) { params.top_p = 0.95; }},
    {"min_p", [](Params& params) { params.min_p = 0.05; }},
    {"penalties", set_penalties},
    {"dry", set_dry},
}};

/// Not part of the mix, since its cost would hide that of all the others.
constexpr Case grammar_case{"grammar", set_top_k};

/// Stands in for a grammar matcher: it tests every token against its state, and allows about half.
class Grammar final : public Processor {
 public:
  void accept(Token token) override { state_ = scrambled(state_ + token); }

  void fill_mask(std::span<std::int32_t> mask) override {
    std::uint64_t candidate = state_;
    for (std::int32_t& word : mask) {
      std::uint32_t allowed = 0;
      for (int bit = 0; bit < 32; ++bit) allowed = 2 * allowed + (scrambled(++candidate) >> 63);
      word = static_cast<std::int32_t>(allowed);
    }
  }

 private:
  static std::uint64_t scrambled(std::uint64_t bits) {
    constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
    bits *= odd;
    return (bits ^ (bits >> 32)) * odd;
  }

  std::uint64_t state_ = 0;
};

}  // namespace

std::vector<std::string> simulate_cases() {
  std::vector<std::string> names{"mixed"};
  for (const Case& each : cases) names.emplace_back(each.name);
  names.emplace_back(grammar_case.name);
  return names;
}

SimulatedRequest make_request(const SimulateOptions& options, std::int32_t vocabulary_size,
                              std::int32_t index) {
  // The engine's output is fixed by the standard, unlike that of the distributions.
  std::mt19937_64 random(options.seed * 1'000'003 + index);
  const auto below = [&](std::int32_t end) { return static_cast<std::int32_t>(random() % end); };

  const bool has_grammar = options.case_name == grammar_case.name;
  const Case* named =
      has_grammar ? &grammar_case : std::ranges::find(cases, options.case_name, &Case::name);
  const bool mixed = !has_grammar && named == cases.end();
  const Case& chosen = mixed ? cases[index % cases.size()] : *named;
  Request request;
  request.params.seed = random() >> 1;
  request.params.temperature = mixed ? (60 + below(41)) / 100.0 : 0.8;
  request.params.max_tokens = options.tokens.value_or(32 + below(129));
  chosen.set(request.params);
  if (has_grammar) request.processor = std::make_shared<Grammar>();

  // Each octave of ids is about as likely as any other, as in Zipf's law.
  request.prompt.resize(options.history.value_or(32 << below(7)));
  for (Token& token : request.prompt) {
    const std::int32_t octave = 1 << below(17);
    token = (octave - 1 + below(octave)) % vocabulary_size;
  }
  return {chosen.name, std::move(request)};
}

}  // namespace tombola::cli
