// Below the limits, ten times the job takes about ten times the memory. The times are only printed:
// what guards them is the cap.

#include <cmath>
#include <cstdio>
#include <sstream>

#include "cli/replay/replay.hpp"
#include "kernels/history/history.hpp"
#include "protocol/request_checks.hpp"
#include "tests/limits/capped.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

constexpr std::int32_t usual_vocabulary = 128'256;

const Params with_history{.seed = 1,
                          .repetition_penalty = 1.1,
                          .frequency_penalty = 0.1,
                          .dry_multiplier = 0.8,
                          .no_repeat_ngram_size = 8};

/// Token frequencies as in a language.
Tokens zipf_text(std::int32_t count, std::int32_t vocabulary_size = usual_vocabulary) {
  std::mt19937 random(1);
  Tokens tokens(count);
  for (Token& token : tokens) {
    const double share = static_cast<double>(random()) * 0x1p-32;
    token = static_cast<Token>(std::pow(vocabulary_size, share)) - 1;
  }
  return tokens;
}

Tokens first_ids(std::int32_t count) {
  Tokens ids(count);
  for (Token id = 0; id < count; ++id) ids[id] = id;
  return ids;
}

using Work = std::function<void()>;

Work parsing(std::int32_t members, const std::string& opening, const std::string& closing) {
  std::string body = opening;
  for (std::int32_t i = 0; i < members; ++i) body += '"' + std::to_string(i) + "\": -1.5,";
  body.pop_back();
  return [body = body + closing] { must(parse_params(body)); };
}

/// Opens the request, and draws for each of its samples.
Work opening(Request request, Vocabulary vocabulary = {.size = usual_vocabulary}) {
  std::vector<float> logits(vocabulary.size);
  for (Token token = 0; token < vocabulary.size; ++token) logits[token] = -std::log(token + 1.F);
  return [request = std::move(request), vocabulary = std::move(vocabulary), logits] {
    Sampler sampler = make_sampler(vocabulary, 0, request.params.n);
    for (const SequenceId sequence : must(sampler.open(request)).sequences) {
      must(draw(sampler, {sequence}, logits).status);
    }
  };
}

/// Each breaker fits a run of "a" up to its very first byte.
Work opening_with_near_breakers(std::int32_t tokens) {
  Request request{.params = {.dry_multiplier = 1}, .prompt = Tokens(tokens)};
  auto& breakers = request.params.dry_sequence_breakers.emplace();
  for (std::int32_t i = 0; i < limits::max_strings; ++i) {
    breakers.push_back(std::to_string(i) + std::string(limits::max_string_bytes - 3, 'a'));
  }
  return opening(request, {.size = 2, .text = {"a", "b"}});
}

Work committing(Tokens text, bool takes_back = false) {
  return [takes_back, text = std::move(text)] {
    Sampler sampler = make_sampler({.size = usual_vocabulary}, 0, 1);
    const SequenceId sequence = open(sampler, {.params = with_history});
    for (const Token token : text) {
      must(sampler.commit(sequence, token));
      if (!takes_back) continue;
      must(sampler.commit(sequence, 0));
      must(sampler.roll_back(sequence, 1));
    }
  };
}

Work moving(std::int32_t tokens) {
  return [request = Request{.params = with_history, .output = zipf_text(tokens)}] {
    Sampler sampler = make_sampler({.size = usual_vocabulary}, 0, 2);
    must(sampler.restore(must(sampler.snapshot(open(sampler, request)))));
  };
}

Work stepping(std::int32_t sequences) {
  return [sequences, logits = std::vector<float>(1000), prompt = zipf_text(500, 1000)] {
    Sampler sampler = make_sampler({.size = 1000}, 0, sequences);
    const std::vector<Row> rows = open_rows(sampler, sequences, {with_history, prompt});
    std::vector<Event> events;
    must(sampler.sample({logits_of(logits), rows}, events));
  };
}

Work replaying(std::int32_t lines, std::int32_t steps) {
  const std::string line = R"({"logits": [1, 2, 3], "params": {"logprobs": 2}, "steps": )" +
                           std::to_string(steps) + "}\n";
  return [file = repeated(line, lines)] {
    std::istringstream input(file);
    std::ostringstream output;
    CHECK(must(cli::replay(input, output, {.runtime = {.workers = 0}})) == 0);
  };
}

Tokens coin_flips(std::int32_t count) {
  std::mt19937 random(1);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 2);
  return tokens;
}

Cost least_of_three(const Work& work) {
  Cost least = run_capped(work);
  for (int again = 0; again < 2 && least.cpu_ms < 300; ++again) {
    least.cpu_ms = std::min(least.cpu_ms, run_capped(work).cpu_ms);
  }
  return least;
}

void check_growth(const char* job, std::int32_t usual, const std::function<Work(int)>& make) {
  const Cost small = least_of_three(make(usual));
  const Cost large = least_of_three(make(10 * usual));
  std::printf("%-32s %7d: %7.1f ms %6.2f MiB; ten times: time x%.1f, memory x%.1f\n", job, usual,
              small.cpu_ms, small.peak_mib, large.cpu_ms / small.cpu_ms,
              large.peak_mib / small.peak_mib);
  CAPTURE(job);
  CHECK(large.peak_mib <= 20 * small.peak_mib);  // A list that doubles may be half empty.
}

TEST_CASE("ten times the job takes no more than its share of memory", "[growth]") {
  check_growth("biases in a body", 10'000,
               [](int size) { return parsing(size, R"({"logit_bias": {)", "}}"); });
  check_growth("unused keys in a body", 10'000, [](int size) { return parsing(size, "{", "}"); });
  check_growth("vocabulary", 100'000,
               [](int size) { return opening({.params = {.top_p = 0.9}}, {.size = size}); });
  check_growth("allowed tokens", 10'000, [](int size) {
    return opening({.params = {.allowed_token_ids = first_ids(size)}});
  });
  check_growth("prompt", 128'000, [](int size) {
    return opening({with_history, zipf_text(size)});
  });
  check_growth("looping prompt", 128'000, [](int size) {
    return opening({with_history, Tokens(size, 7)});
  });
  check_growth("prompt, worst breakers", 32'000, opening_with_near_breakers);
  check_growth("samples", 100, [](int size) {
    return opening({{.top_k = 40, .repetition_penalty = 1.1, .n = size}, zipf_text(4000)});
  });
  check_growth("sequences", 256, stepping);
  check_growth("output", 8000, [](int size) { return committing(zipf_text(size)); });
  check_growth("looping output", 8000, [](int size) { return committing(Tokens(size, 7)); });
  check_growth("output, with roll-backs", 8000,
               [](int size) { return committing(zipf_text(size), true); });
  check_growth("looping output, with roll-backs", 2000,
               [](int size) { return committing(Tokens(size, 7), true); });
  check_growth("output of two tokens, with DRY", 2000,
               [](int size) { return committing(coin_flips(size)); });
  check_growth("snapshot and restore", 128'000, moving);
  check_growth("replay steps", 10'000, [](int size) { return replaying(1, size); });
  check_growth("replay lines", 1000, [](int size) { return replaying(size, 1); });
}

Request request_at_every_limit() {
  Request request{.params = with_history,
                  .prompt = zipf_text(limits::max_history - 2, limits::max_vocabulary)};
  Params& params = request.params;
  const Tokens all = first_ids(limits::max_vocabulary);
  for (const Token id : all) params.logit_bias.push_back({id, 0.5});
  params.allowed_token_ids = params.stop_token_ids = all;
  params.dry_sequence_breaker_ids = Tokens(limits::max_vocabulary, limits::max_vocabulary - 1);
  params.bad_words_ids.assign(limits::max_phrases, Tokens(limits::max_phrase_length));
  params.stop_sequences = params.bad_words_ids;
  params.logprobs = limits::max_top_logprobs;
  return request;
}

TEST_CASE("a request at the limits of vocabulary, history and lists is drawn and moved",
          "[growth]") {
  const Request request = request_at_every_limit();
  const std::vector<float> logits(limits::max_vocabulary);
  const Cost cost = run_capped([&] {
    Sampler sampler = make_sampler({.size = limits::max_vocabulary}, 0, 2);
    const SequenceId first = open(sampler, request);
    const SequenceId moved = must(sampler.restore(must(sampler.snapshot(first)))).sequence;
    CHECK(draw(sampler, {moved}, logits).token.value() == draw(sampler, {first}, logits).token);
  });
  std::printf("at the limits: %.0f ms, %.0f MiB\n", cost.cpu_ms, cost.peak_mib);
}

TEST_CASE("a sequence holds no more than it is reckoned at") {
  const Vocabulary vocabulary{.size = usual_vocabulary};
  const Tokens ids = first_ids(usual_vocabulary);
  for (const Request& request :
       {Request{}, Request{with_history, zipf_text(100'000)}, Request{with_history, ids},
        Request{with_history, {}, ids}, Request{with_history, coin_flips(100'000)},
        Request{{.allowed_token_ids = ids, .min_tokens = 1, .stop_token_ids = ids}}}) {
    std::optional<kernels::History> history;
    const auto lexicon = std::make_shared<kernels::Lexicon>(vocabulary);
    const Cost cost = run_capped([&] {
      history.emplace(lexicon, std::make_shared<Params>(request.params), request.prompt,
                      request.output);
    });
    CHECK(cost.peak_mib * (1 << 20) <= static_cast<double>(state_bytes(request, vocabulary.size)));
  }
}

}  // namespace
}  // namespace tombola::testing
