// The reasoning controls and shared random numbers, through whole steps.

#include "protocol/mask.hpp"
#include "tests/outputs/support.hpp"
#include "tests/runtime/fake_device.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

const Tokens end_marker{2900, 2901};

Request thinking(std::int32_t budget) {
  return {.params = {.seed = 3,
                     .ignore_eos = true,
                     .thinking_token_budget = budget,
                     .reasoning_start_ids = {2800},
                     .reasoning_end_ids = end_marker},
          .prompt = {1, 2800}};
}

/// Allows only the tokens below 32.
class LowTokens final : public Processor {
 public:
  void accept(Token /*token*/) override {}
  void fill_mask(std::span<std::int32_t> mask) override { std::ranges::fill(mask.subspan(1), 0); }
  bool can_roll_back() const override { return true; }
  void roll_back(std::int32_t /*count*/) override {}
};

TEST_CASE("a budget holds under drafts, masks and processors, on the host and on a device") {
  const Toy toy;
  const Memory memory = GENERATE(Memory::host, Memory::device);
  const DeviceLoop device(toy.vocabulary(), 0);
  actors::StepLoop& loop = *device.loop;
  const auto constrained = [&] {
    Request request = thinking(2);
    request.processor = std::make_shared<LowTokens>();
    return open(loop, std::move(request));
  };
  const Tokens prompt = thinking(2).prompt;
  const Tokens tokens = tokens_of(rollout(loop, toy, constrained(), prompt, 5, memory));
  REQUIRE(Tokens(tokens.begin() + 2, tokens.begin() + 4) == end_marker);
  REQUIRE(tokens.back() < 32);

  std::vector<std::int32_t> masks(5 * mask_words(toy.size()));
  for (std::size_t i = 0; i < 5; ++i) masks[i * mask_words(toy.size())] = -1;
  const auto verified = [&](Row row, const Tokens& draft) {
    const std::vector<float> rows = rows_along(toy, prompt, draft);
    row.draft = draft;
    std::vector<Event> events;
    must(loop.sample({.logits = logits_of(rows, 5, memory), .rows = {&row, 1}}, events));
    return tokens_of(events);
  };
  const Tokens right(tokens.begin(), tokens.end() - 1);
  CHECK(verified({constrained()}, right) == tokens);
  CHECK(verified({.sequence = open(loop, thinking(2)), .mask = masks.data()}, right) == tokens);
  CHECK(verified({constrained()}, {tokens[0], tokens[1], 5, 5}) ==
        Tokens{tokens[0], tokens[1], end_marker[0]});
}

TEST_CASE("a forced token is certain, even in edited logits, and a snapshot keeps the budget") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  Request request = thinking(0);
  request.params.return_entropy = request.params.return_sampling_mask = true;
  const SequenceId sequence = open(sampler, request);
  std::vector<float> logits = toy.logits(request.prompt);
  logits[end_marker[0]] = -INFINITY;
  const Event event = draw(sampler, {sequence}, logits);
  CHECK(event.entropy == 0);
  CHECK(event.sampling_mask.ids() == Tokens{end_marker[0]});

  const Row row{must(sampler.restore(must(sampler.snapshot(sequence)))).sequence};
  must(sampler.edit_in_place({.logits = logits_of(logits), .rows = {&row, 1}}));
  CHECK(std::ranges::count(logits, -INFINITY) == toy.size() - 1);
  CHECK(logits[end_marker[1]] == 0);
}

TEST_CASE("a draft model that shares the request's random numbers mostly agrees with the target") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  const Request request{.params = {.seed = 1, .ignore_eos = true, .draw = DrawMethod::gumbel}};
  const SequenceId target = open(sampler, request);
  const SequenceId drafter = open(sampler, request);
  std::mt19937 random(1);
  Tokens history{1, 2};
  std::int32_t shared = 0;
  std::int32_t independent = 0;
  constexpr std::int32_t steps = 300;
  for (std::int32_t step = 0; step < steps; ++step) {
    std::vector<float> rough = toy.logits(history);
    for (float& logit : rough) logit += static_cast<float>(random() % 64) / 128;
    const Token token = draw(sampler, {target}, toy.logits(history)).token.value();
    shared += draw(sampler, {drafter}, rough, {.commit = false}).token == token ? 1 : 0;
    independent +=
        draw(sampler, {drafter}, rough, {.commit = false, .proposal = true}).token == token ? 1 : 0;
    must(sampler.commit(drafter, token));
    history.push_back(token);
  }
  CHECK(shared > 0.8 * steps);
  CHECK(independent < 0.5 * steps);
}

TEST_CASE("bad controls refuse the request and name the field") {
  Sampler sampler = make_sampler({.size = 4}, 0);
  const std::vector<std::pair<std::string, std::string>> bodies{
      {"draw", R"({"draw": "race"})"},
      {"top_h", R"({"top_h": 1.5})"},
      {"logprobs", R"({"logprobs": -2})"},
      {"logprob_token_ids", R"({"logprob_token_ids": [4]})"},
      {"thinking_token_budget", R"({"thinking_token_budget": -2})"},
      {"reasoning_end_ids", R"({"thinking_token_budget": 1, "reasoning_start_ids": [1]})"},
      {"min_count", R"({"repetition_detection": {"max_pattern_size": 2}})"},
      {"min_pattern_size",
       R"({"repetition_detection": {"min_pattern_size": 3, "max_pattern_size": 2, "min_count": 2}})"},
      {"max_pattern_size", R"({"repetition_detection": {"max_pattern_size": 4097}})"},
      {"action", R"({"repetition_detection": {"max_pattern_size": 2, "action": "halt"}})"},
      {"action", R"({"repetition_detection":
                     {"max_pattern_size": 2, "min_count": 2, "action": "end_reasoning"}})"},
      {"return_entropy", R"({"return_entropy": true, "beam_width": 2})"}};
  for (const auto& [field, body] : bodies) {
    const Result<ParsedParams> parsed = parse_params(body);
    const Status status =
        parsed.ok() ? sampler.open({.params = parsed->params}).status() : parsed.status();
    CAPTURE(body, status.message);
    CHECK(status.code == Code::invalid_argument);
    CHECK(status.message.find(field) != std::string::npos);
  }
}

}  // namespace
}  // namespace tombola::testing
