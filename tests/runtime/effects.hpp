#pragma once

// For every parameter, a request in which it changes the result.

#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {

/// The last token is the end token, which is out of reach without a bias.
inline const std::vector<float> effect_logits{2, 1.6, 1.2, 0.8, 0.4, 0, -0.5, -1, -2000};
inline const Vocabulary effect_vocabulary{
    .size = 9, .text = {"a", "b", "c", "d", "e", "f", "g", "h", ""}, .end_tokens = {8}};

inline constexpr std::size_t effect_draft_length = 3;
inline const std::vector<float> effect_draft_probabilities(9 * effect_draft_length, 1.F / 9);

/// Where the two lists above are, and how they are used.
struct EffectPath {
  const float* logits = effect_logits.data();
  Memory memory = Memory::host;
  bool drafts = false;
  const float* draft_probabilities = nullptr;
};

/// The lines of effects.jsonl, and those that need a vocabulary's text or its end token.
inline std::vector<std::string> effect_lines() {
  std::vector<std::string> lines{
      R"({"with": {"logit_bias": {"8": 2003}}, "change": {"ignore_eos": true}})",
      R"({"with": {"temperature": 0}, "change": {"stop": "aaa"}})",
      R"({"with": {"dry_multiplier": 3}, "change": {"dry_sequence_breakers": ["a"]}})"};
  std::ifstream file(TOMBOLA_TEST_DATA "/effects.jsonl");
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  REQUIRE(lines.size() > 40);
  return lines;
}

/// A line's parameters without its change, and with it.
inline std::array<Params, 2> effect_params(const std::string& line) {
  const std::string_view opening = R"({"with": {)";
  const std::string_view middle = R"(}, "change": {)";
  const std::size_t split = line.find(middle);
  const std::string with = line.substr(opening.size(), split - opening.size());
  const std::string change = line.substr(split + middle.size());
  const std::string both = with + (with.empty() ? "" : ",") + change.substr(0, change.size() - 1);
  return {must(parse_params("{" + with + "}")).params, must(parse_params("{" + both)).params};
}

/// All that a host hears of the request.
template <class Loop>
std::string transcript(Loop& loop, Params params, const EffectPath& path) {
  params.seed = params.seed.value_or(1);
  params.max_tokens = params.max_tokens.value_or(200);
  const std::vector<const void*> rows(effect_draft_length + 1, path.logits);
  const Logits logits{.row_pointers = rows, .memory = path.memory};
  const Admission admission = must(loop.open({.params = params, .prompt = {1, 2, 3, 0, 1, 2, 3}}));
  std::mt19937 random(1);
  std::string text;
  for (const SequenceId sequence : admission.sequences) {
    for (std::vector<Event> events; events.empty() || events.back().finish == Finish::none;) {
      Tokens draft(path.drafts ? effect_draft_length : 0);
      for (Token& token : draft) token = static_cast<Token>(random() % 3);
      const Row row{sequence, 0, nullptr, draft, path.draft_probabilities};
      must(loop.sample({.logits = logits, .rows = {&row, 1}}, events));
      for (const Event& event : events) {
        if (event.status.code == Code::no_candidate) break;  // Every n-gram has been used.
        must(event.status);
        text += std::to_string(event.token.value()) + event.text;
        if (event.logprobs) text += std::to_string(event.logprobs->logprob);
      }
    }
    must(loop.close(sequence));
  }
  return text;
}

/// Checks that each line's change matters on this path, and returns the transcripts.
template <class Loop>
std::vector<std::string> check_effects(Loop& loop, const EffectPath& path) {
  std::vector<std::string> all;
  for (const std::string& line : effect_lines()) {
    CAPTURE(line, path.drafts, path.draft_probabilities != nullptr);
    for (const Params& params : effect_params(line)) all.push_back(transcript(loop, params, path));
    CHECK(all.back() != all[all.size() - 2]);
  }
  return all;
}

/// Plain draws and both kinds of verification all show each effect, as the scalar kernels do.
template <class Loop>
void check_every_effect(Loop& loop, Memory memory, const float* logits,
                        const float* draft_probabilities) {
  Sampler scalar = make_sampler(effect_vocabulary, 0, 2, Isa::scalar);
  const std::vector<std::string> plain = check_effects(scalar, {});
  const std::vector<std::string> by_rejection = check_effects(
      scalar, {.drafts = true, .draft_probabilities = effect_draft_probabilities.data()});
  CHECK(check_effects(loop, {logits, memory}) == plain);
  CHECK(check_effects(loop, {logits, memory, true}) == plain);
  CHECK(check_effects(loop, {logits, memory, true, draft_probabilities}) == by_rejection);
}

}  // namespace tombola::testing
