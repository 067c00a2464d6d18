// DRY's string breakers over a real vocabulary, against llama.cpp's.

#include <random>

#include "tests/llama/side_by_side.hpp"

namespace tombola::test {
namespace {

using Breakers = std::optional<std::vector<std::string>>;

/// Phrases recur, with breakers inside tokens, at their edges and across them.
std::string repetitive_text(std::mt19937& engine) {
  constexpr std::array phrases{
      "Ann: the old mill by the river",
      " by the river bank.\n",
      "\n\n* the old mill",
      R"( she said "the old mill by the sea".)",
      " the old mill, by the river, the old mill",
      " überall Flußkrebse by the river",
      " end of story; by the river bank",
  };
  std::string text;
  for (int i = 0; i < 12; ++i) text += phrases[engine() % phrases.size()];
  return text;
}

TEST_CASE("DRY with string breakers penalises what llama.cpp's does") {
  const auto model = load_model();
  const std::int32_t size = model->vocabulary().size;
  Sampler sampler = make_sampler(model->vocabulary());
  std::mt19937 engine(1);
  const std::array<Breakers, 5> lists{
      std::nullopt,  // The default.
      std::vector<std::string>{},
      std::vector<std::string>{",", "ver"},
      std::vector<std::string>{"old mill", ".\n"},
      std::vector<std::string>{"Flußkrebse", "story; by"},
  };
  const std::vector<Token> tokens = checked(model->tokenize(repetitive_text(engine)));
  // Only the text's own tokens have weight, so that a penalty on any of them shows.
  std::vector<float> row(size, -100);
  for (const Token token : tokens) row[token] = 0;

  std::vector<std::vector<float>> traces;
  for (const Breakers& breakers : lists) {
    const Params params{.profile = Profile::llama_cpp,
                        .dry_multiplier = 0.5,
                        .dry_base = 1.2,
                        .dry_allowed_length = 1,
                        .dry_sequence_breakers = breakers};
    const auto middle = tokens.begin() + 20;
    SideBySide pair(sampler, {params, {tokens.begin(), middle}},
                    {size, 1024, model->native_vocabulary()});
    std::vector<float> trace;
    for (auto next = middle; next != tokens.end(); ++next) {
      INFO("list " << traces.size() << ", position " << next - tokens.begin());
      CHECK(pair.compare(row) < tolerance);
      trace.push_back(pair.ours[*next]);
      pair.append(*next);
    }
    // The text meets every list's breakers.
    CHECK(std::ranges::find(traces, trace) == traces.end());
    traces.push_back(trace);
  }
}

}  // namespace
}  // namespace tombola::test
