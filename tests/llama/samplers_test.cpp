// Our llama_sampler, driven through llama.cpp's own calls, on the real model.

#include <llama-cpp.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "bench/llama_versions.hpp"
#include "tests/llama/drop_in_host.hpp"
#include "tombola/sampler.hpp"

namespace tombola::test {
namespace {

Params lively(std::uint64_t seed = 3) {
  return {.seed = seed,
          .profile = Profile::llama_cpp,
          .temperature = 1.2,
          .top_k = 50,
          .repetition_penalty = 1.3,
          .dry_multiplier = 0.8,
          .dry_sequence_breaker_ids = std::vector<Token>{},
          .ignore_eos = true};
}

Params steered() {
  Params params = lively();
  params.mirostat = 2;
  return params;
}

TEST_CASE("a llama_sampler draws what a Sampler draws, and so does the batch call") {
  Host host;
  const Params params = GENERATE(lively(), steered());
  Sampler plain = checked(Sampler::create(host.runtime, {{.size = host.decode.size}}));
  const Row row{checked(plain.open({params, host.decode.prompt})).sequence};

  const llama_sampler_ptr batched = host.make(params);
  const llama_sampler_ptr other = host.make(lively(4));
  std::vector<Token> expected;
  std::vector<Event> events;
  for (std::int32_t i = 0; i < Decode::rows; ++i) {
    REQUIRE(plain.sample({{llama_get_logits_ith(host.context, i), 1}, {&row, 1}}, events).ok());
    expected.push_back(events.at(0).token.value());
    const std::vector<LlamaSlot> slots{{other.get(), -1}, {batched.get(), i}};
    REQUIRE(host.samplers.sample(host.context, slots, events).ok());
    CHECK(events.at(1).token == expected.back());
  }
  CHECK(host.draw(host.make(params)) == expected);
  CHECK(host.draw(batched) != expected);

  // A later sampler in the chain cannot undo the choice.
  CHECK(host.draw(chain_of({host.make(params).release(), llama_sampler_init_dist(1)})) == expected);
}

TEST_CASE("it replaces a stock chain whose host feeds it the prompt") {
  Host host;
  const Params params{.profile = Profile::llama_cpp,
                      .temperature = 0,
                      .repetition_penalty = 1.8,
                      .frequency_penalty = 0.5,
                      .presence_penalty = 0.5,
                      .max_tokens = Decode::rows};
  const auto stock =
      chain_of({bench::stock_penalties(host.decode.size, 64, params), llama_sampler_init_greedy()});
  const llama_sampler_ptr ours = host.make(params, false);
  for (const Token token : host.decode.prompt) {
    llama_sampler_accept(stock.get(), token);
    llama_sampler_accept(ours.get(), token);
  }
  const std::vector<Token> expected = host.draw(stock);
  CHECK(host.draw(ours) == expected);
  CHECK(last_event(ours.get())->finish == Finish::length);
  CHECK(host.draw(host.make(params, false)) != expected);
  CHECK(std::string(llama_sampler_name(ours.get())) == "tombola");
  CHECK(last_event(stock.get()) == nullptr);
}

TEST_CASE("a clone goes on alike even if it must wait for room, and reset starts again") {
  Host host(GENERATE(1, 2));
  llama_sampler_ptr original = host.make(steered());
  const std::vector<Token> start = host.draw(original);
  const llama_sampler_ptr copy(llama_sampler_clone(original.get()));
  const std::vector<Token> sequel = host.draw(original);
  original.reset();
  CHECK(sequel != start);
  CHECK(host.draw(copy) == sequel);
  llama_sampler_reset(copy.get());
  CHECK(host.draw(copy) == start);
}

TEST_CASE("candidates may come masked, cut or in any order") {
  Host host;
  Candidates with_masks = host.candidates(5);
  Candidates cut;
  for (llama_token_data& candidate : with_masks) {
    if (candidate.id < 3 || candidate.id % 7 == 0) {
      cut.push_back(candidate);
    } else {
      candidate.logit = masked;
    }
  }
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Token token = pick(host.make(lively(seed)), with_masks);
    CHECK(with_masks[token].logit != masked);
    CHECK(pick(host.make(lively(seed)), cut) == token);
    std::ranges::shuffle(cut, std::mt19937(seed));
  }
}

TEST_CASE("it leaves the survivors and their probabilities, as the stock chain does") {
  Host host;
  const auto stock = chain_of(
      {llama_sampler_init_top_k(20), llama_sampler_init_temp(1.5F), llama_sampler_init_dist(1)});
  const auto ours = host.make({.profile = Profile::llama_cpp, .temperature = 1.5, .top_k = 20});
  const auto probabilities_after = [&](const llama_sampler_ptr& sampler) {
    Candidates candidates = host.candidates(3);
    llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
    llama_sampler_apply(sampler.get(), &array);
    CHECK(array.size == 20);
    CHECK(array.data[array.selected].p > 0);
    std::vector<float> probabilities(candidates.size());
    for (const auto& survivor : std::span(array.data, array.size)) {
      probabilities[survivor.id] = survivor.p;
    }
    return probabilities;
  };
  CHECK_THAT(probabilities_after(ours),
             Catch::Matchers::Approx(probabilities_after(stock)).margin(1e-5));
}

TEST_CASE("behind a grammar it keeps to the grammar, and ends only when that allows") {
  Host host;
  llama_sampler* const ours = host.make({.seed = 1, .max_tokens = 1}).release();
  const char* const rules = R"(root ::= [0-9] "," [0-9] "," [0-9])";
  const auto chain = chain_of({llama_sampler_init_grammar(host.decode.vocab, rules, "root"), ours});
  std::string text;
  while (!llama_vocab_is_eog(host.decode.vocab, host.draw(chain, 1)[0]) && text.size() < 9) {
    text += last_event(ours)->text;
  }
  CHECK_THAT(text, Catch::Matchers::Matches(R"(\d,\d,\d)"));
}

TEST_CASE("a draw that a grammar rejects does not bias the next") {
  Host host;
  // With the rejected draw's own random number, token 11 would get three quarters.
  constexpr std::int32_t trials = 600;
  std::int32_t elevens = 0;
  for (std::uint64_t seed = 0; seed < trials; ++seed) {
    const llama_sampler_ptr sampler = host.make({.seed = seed}, false);
    Token token = pick(sampler, {{10, std::log(2.0F), 0}, {11, 0, 0}, {12, 0, 0}});
    if (token == 10) token = pick(sampler, {{11, 0, 0}, {12, 0, 0}});
    elevens += token == 11 ? 1 : 0;
  }
  CHECK(std::abs(elevens - trials / 2) < 50);
}

TEST_CASE("a stock loop sees a limit as an end token, and may then start another turn") {
  Host host;
  const llama_sampler_ptr sampler =
      host.make({.seed = 1, .temperature = 5, .max_tokens = 3, .logprobs = 2});
  const std::vector<Token> first = host.draw(sampler, 3);
  const Event* const event = last_event(sampler.get());
  CHECK((event->finish == Finish::length && event->logprobs.value().top.size() == 2));
  CHECK(llama_vocab_is_eog(host.decode.vocab, host.draw(sampler, 1)[0]));
  CHECK((event->finish == Finish::length && event->text.empty()));

  const std::vector<Token> second = host.draw(sampler, 3);
  CHECK(second != first);
  CHECK((event->finish == Finish::length && !event->text.empty()));
}

TEST_CASE("the last event has all the outputs of the draw") {
  Host host;
  const llama_sampler_ptr sampler = host.make({.top_k = 2,
                                               .return_entropy = true,
                                               .return_sampling_mask = true,
                                               .logprob_token_ids = {11}});
  llama_sampler_accept(sampler.get(), pick(sampler, {{10, 0, 0}, {11, 0, 0}}));
  const Event& event = *last_event(sampler.get());
  CHECK(std::abs(event.entropy.value() - std::log(2.F)) < 1e-5);
  CHECK(event.sampling_mask.ids() == std::vector<Token>{10, 11});
  CHECK(std::abs(event.token_logprobs.at(0) + std::log(2.F)) < 1e-5);
}

TEST_CASE("a limit of no tokens is an end token at once, and no error") {
  Host host;
  const llama_sampler_ptr sampler = host.make(checked(parse_params(R"({"max_tokens": 0})")).params);
  CHECK(llama_vocab_is_eog(host.decode.vocab, host.draw(sampler, 1)[0]));
  CHECK(last_event(sampler.get())->finish == Finish::length);
}

TEST_CASE("a failed draw selects an end token, says why, and harms nothing") {
  Host host;
  const llama_sampler_ptr sampler = host.make(lively());
  const Event* const event = last_event(sampler.get());
  Candidates broken = host.candidates(0);
  broken[100].logit = std::nanf("");
  const Token end = pick(sampler, broken);
  CHECK(llama_vocab_is_eog(host.decode.vocab, end));
  llama_sampler_accept(sampler.get(), end);
  CHECK(event->status.code == Code::bad_logits);

  CHECK(pick(sampler, {{20, masked, 0}}) == 20);
  CHECK(event->status.code == Code::no_candidate);
  pick(sampler, {{host.decode.size, 0, 0}});
  CHECK(event->status.message.starts_with("candidates"));
  llama_sampler_accept(sampler.get(), -1);
  CHECK(event->status.message.starts_with("token"));
  host.draw(sampler, 1);
  CHECK(event->status.ok());
}

TEST_CASE("wrong calls are refused, and a slot fails alone") {
  Host host(2);
  CHECK(host.samplers.make({.n = 2}).status().message.starts_with("n:"));
  CHECK(host.samplers.make({.beam_width = 2}).status().message.starts_with("beam_width"));
  CHECK(host.samplers.make({.top_p = 2}).status().message.starts_with("top_p"));
  const llama_sampler_ptr first = host.make(lively());
  const llama_sampler_ptr second = host.make(lively());
  CHECK(host.samplers.make({}).status().code == Code::busy);

  // It has also outlived its maker.
  const llama_sampler_ptr foreign = Host().make(lively());
  const llama_sampler_ptr stock(llama_sampler_init_greedy());
  std::vector<Event> events;
  for (const LlamaSlot bad : {LlamaSlot{}, LlamaSlot{stock.get()}, LlamaSlot{foreign.get()},
                              LlamaSlot{first.get()}, LlamaSlot{second.get(), 999}}) {
    const std::vector<LlamaSlot> slots{{first.get(), 0}, bad};
    CHECK(host.samplers.sample(host.context, slots, events).code == Code::invalid_argument);
    CHECK(events.empty());
  }
  CHECK(host.samplers.sample(nullptr, {}, events).code == Code::invalid_argument);

  const llama_sampler_ptr without_room(llama_sampler_clone(first.get()));
  const std::vector<LlamaSlot> slots{{without_room.get(), 0}, {first.get(), 0}};
  REQUIRE(host.samplers.sample(host.context, slots, events).ok());
  CHECK(events.at(0).status.code == Code::busy);
  CHECK(events.at(1).token == host.draw(foreign, 1)[0]);
}

}  // namespace
}  // namespace tombola::test
