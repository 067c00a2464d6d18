#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "examples/prompt_lookup.hpp"
#include "tests/llama/real_model.hpp"

namespace tombola::test {
namespace {

using Tokens = std::vector<Token>;

constexpr SequenceId first{1};
constexpr SequenceId second{2};
constexpr SequenceId third{3};
constexpr const char* looping_prompt = "Who am I? I am";

Result<Logits> feed(LlamaModel& model, SequenceId sequence, std::int32_t position,
                    const Tokens& tokens) {
  const Chunk chunk{sequence, position, tokens, true};
  return model.forward({{&chunk, 1}});
}

std::vector<float> copy_of(const LlamaModel& model, const void* row) {
  const auto* const values = static_cast<const float*>(row);
  return {values, values + model.vocabulary().size};
}

std::vector<float> row_after(LlamaModel& model, SequenceId sequence, std::int32_t position,
                             const Tokens& tokens) {
  return copy_of(model, checked(feed(model, sequence, position, tokens)).row_pointers[0]);
}

std::vector<double> log_softmax(const std::vector<float>& row) {
  const double top = std::ranges::max(row);
  double total = 0;
  for (const float logit : row) total += std::exp(logit - top);
  std::vector<double> logprobs(row.begin(), row.end());
  for (double& logprob : logprobs) logprob -= top + std::log(total);
  return logprobs;
}

/// Total variation. llama.cpp's rounding depends on the batch, so equal contexts give up to 0.1.
double distance(const std::vector<float>& a, const std::vector<float>& b) {
  const auto p = log_softmax(a);
  const auto q = log_softmax(b);
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i) sum += std::abs(std::exp(p[i]) - std::exp(q[i]));
  return sum / 2;
}

void check_refusal(const Status& status, Code code, const std::string& words) {
  INFO(status.message);
  CHECK(status.code == code);
  CHECK(status.message.find(words) != std::string::npos);
}

struct Output {
  Tokens tokens;
  std::string text;
  Event last;
};

/// The output of every sequence of the requests, in order.
std::vector<Output> generate(LlamaModel& model, const std::vector<Request>& requests) {
  const Runtime runtime = checked(Runtime::create({.workers = 1}));
  Generator generator = checked(Generator::create(runtime, model, model.generator_options()));
  std::map<SequenceId, std::size_t> indices;
  for (const Request& request : requests) {
    const Admission admission = checked(generator.submit(request));
    for (const SequenceId sequence : admission.sequences) indices.emplace(sequence, indices.size());
  }
  std::vector<Output> outputs(indices.size());
  std::vector<Event> events;
  for (std::size_t finished = 0; finished < outputs.size();) {
    generator.receive(events, std::chrono::seconds(1));
    for (const Event& event : events) {
      Output& output = outputs[indices.at(event.sequence)];
      if (event.token) output.tokens.push_back(*event.token);
      output.text += event.text;
      output.last = event;
      if (event.finish != Finish::none) ++finished;
    }
  }
  return outputs;
}

/// The share of the runs of five tokens that have occurred before.
double repeated_share(const Tokens& tokens) {
  constexpr int run = 5;
  std::set<Tokens> seen;
  for (auto end = tokens.begin() + run; end <= tokens.end(); ++end) seen.emplace(end - run, end);
  return 1 - static_cast<double>(seen.size()) / static_cast<double>(tokens.size() - run + 1);
}

TEST_CASE("a model that cannot be loaded is refused with the reason") {
  silence_llama_log();
  const auto refusal = [](const LlamaOptions& options, const std::string& words) {
    check_refusal(LlamaModel::load(options).status(), Code::invalid_argument, words);
  };
  refusal({.path = model_path(), .context_tokens = 1 << 21}, "context_tokens");
  refusal({.path = model_path(), .context_tokens = 64, .cache_tokens = 32}, "context_tokens");
  refusal({.path = model_path(), .max_sequences = 100'000}, "max_sequences");
  refusal({.path = model_path(), .threads = 0}, "threads");
  refusal({.path = TOMBOLA_TEST_DATA "/absent.gguf"}, "no model file");
  refusal({.path = TOMBOLA_TEST_DATA "/cases.jsonl"}, "magic");
}

TEST_CASE("the vocabulary's text spells a prompt, and end tokens spell nothing") {
  const auto model = load_model();
  const Vocabulary& vocabulary = model->vocabulary();
  const std::string text = "Grüße,\n  世界 🎲 2026!";
  std::string spelt;
  for (const Token token : checked(model->tokenize(text))) spelt += vocabulary.text.at(token);
  CHECK(spelt == text);
  REQUIRE_FALSE(vocabulary.end_tokens.empty());
  CHECK(vocabulary.text.at(vocabulary.end_tokens.front()).empty());
  CHECK(checked(model->tokenize("")).size() == 1);
}

TEST_CASE("a bad batch is refused and changes no cache") {
  const auto model = load_model({.max_sequences = 2, .context_tokens = 12, .max_batch_tokens = 8});
  const Tokens tokens = checked(model->tokenize("one two three four five"));
  const auto length = static_cast<std::int32_t>(tokens.size());
  const auto before = row_after(*model, first, 0, tokens);

  const auto refusal = [&](SequenceId sequence, std::int32_t position, const Tokens& fed) {
    return feed(*model, sequence, position, fed).status();
  };
  check_refusal(refusal(first, 0, {5}), Code::invalid_argument, "position");
  check_refusal(refusal(first, length, {}), Code::invalid_argument, "at least one");
  check_refusal(refusal(first, length, Tokens(8, 5)), Code::invalid_argument, "context of 12");
  check_refusal(refusal(second, 0, Tokens(9, 5)), Code::invalid_argument, "at most 8");
  check_refusal(refusal(second, 0, {model->vocabulary().size}), Code::host_error, "invalid token");
  check_refusal(refusal(third, 0, {5}), Code::busy, "KV cache is full");
  check_refusal(model->fork(third, second), Code::not_found, "from");
  check_refusal(model->truncate(first, length + 1), Code::invalid_argument, "length");

  REQUIRE(model->truncate(first, length - 1).ok());
  CHECK(distance(row_after(*model, first, length - 1, {tokens.back()}), before) < 0.1);
}

TEST_CASE("reservations stay within the cache, and a release returns them") {
  const auto model = load_model({.context_tokens = 16, .cache_tokens = 24});
  CHECK(model->reserve(first, 16));
  CHECK_FALSE(model->reserve(second, 9));
  check_refusal(model->fork(first, second), Code::busy, "24 tokens");
  CHECK(model->reserve(second, 8));
  model->release(first);
  CHECK(model->reserve(third, 16));
}

TEST_CASE("a fork replaces the cache that was there, and outlives its parent") {
  const auto model = load_model();
  const Tokens counting = checked(model->tokenize("one, two, three, four"));
  const Tokens days = checked(model->tokenize("Monday, Tuesday, Wednesday, Thursday"));
  const Tokens comma{counting[1]};
  const auto length = static_cast<std::int32_t>(counting.size());
  const std::array chunks{Chunk{first, 0, counting}, Chunk{second, 0, days}};
  CHECK(checked(model->forward({chunks})).row_pointers.empty());
  const auto of_days = row_after(*model, second, static_cast<std::int32_t>(days.size()), comma);

  REQUIRE(model->fork(first, second).ok());
  const auto of_parent = row_after(*model, first, length, comma);
  model->release(first);
  CHECK(distance(row_after(*model, second, length, comma), of_parent) < 0.1);
  CHECK(distance(of_days, of_parent) > 0.5);
}

TEST_CASE("greedy decoding loops, and with DRY it does not") {
  const auto model = load_model();
  const Tokens prompt = checked(model->tokenize(looping_prompt));
  const Params greedy{.temperature = 0, .max_tokens = 48, .ignore_eos = true};
  Params dry = greedy;
  dry.dry_multiplier = 0.8;
  const auto outputs = generate(*model, {{greedy, prompt}, {dry, prompt}});
  INFO(outputs[0].text << '\n' << outputs[1].text);
  REQUIRE(outputs[0].tokens.size() == 48);
  REQUIRE(outputs[1].tokens.size() == 48);
  CHECK(repeated_share(outputs[0].tokens) > 0.5);
  CHECK(repeated_share(outputs[1].tokens) < 0.1);
}

TEST_CASE("more samples than slots all reach the end of the context") {
  const auto model = load_model({.max_sequences = 2, .context_tokens = 10});
  const Tokens prompt = checked(model->tokenize("Once upon a time"));
  const auto outputs = generate(*model, {{{.seed = 1, .ignore_eos = true, .n = 3}, prompt}});
  std::set<Tokens> different;
  for (const Output& output : outputs) {
    CHECK(output.last.finish == Finish::length);
    CHECK(prompt.size() + output.tokens.size() == 10);
    different.insert(output.tokens);
  }
  CHECK(different.size() == 3);
}

TEST_CASE("each beam's logprob is what the model gives its tokens when fed them alone") {
  const auto model = load_model({.max_sequences = 4});
  const Tokens prompt = checked(model->tokenize("Once upon a time"));
  const Params beams{.max_tokens = 8, .ignore_eos = true, .n = 4, .beam_width = 4};
  const Event result = generate(*model, {{beams, prompt}}).front().last;
  INFO(result.status.message);
  REQUIRE(result.hypotheses.size() == 4);

  std::set<Tokens> different;
  for (const Hypothesis& hypothesis : result.hypotheses) {
    Tokens tokens = prompt;
    tokens.insert(tokens.end(), hypothesis.tokens.begin(), hypothesis.tokens.end());
    const Logits logits = checked(model->forward_every_token({first, 0, tokens}));
    double logprob = 0;
    for (std::size_t i = prompt.size(); i < tokens.size(); ++i) {
      logprob += log_softmax(copy_of(*model, logits.row_pointers[i - 1]))[tokens[i]];
    }
    model->release(first);
    INFO(hypothesis.text);
    CHECK(hypothesis.logprob == Approx(logprob).margin(0.3));
    different.insert(hypothesis.tokens);
  }
  CHECK(different.size() == 4);
}

TEST_CASE("drafts by prompt look-up give plain decoding's tokens on the same logits") {
  const auto model = load_model();
  const Runtime runtime = checked(Runtime::create({.workers = 1}));
  Sampler sampler = checked(Sampler::create(runtime, {.vocabulary = model->vocabulary()}));
  const Request request{
      {.seed = 3, .temperature = 0.5, .dry_multiplier = 0.02, .max_tokens = 24, .ignore_eos = true},
      checked(model->tokenize("I am a man of the world, and I am a man of the world. I am"))};
  const SequenceId drafted = checked(sampler.open(request)).sequence;

  Tokens tokens;
  std::vector<std::vector<float>> rows;
  const auto record = [&](const Event& event, const void* row) {
    tokens.push_back(*event.token);
    rows.push_back(copy_of(*model, row));
  };
  const int passes =
      checked(example::decode_with_lookup(*model, sampler, drafted, request.prompt, record));
  REQUIRE(tokens.size() == 24);
  CHECK(passes < 24);          // Some drafts were accepted,
  CHECK(passes > 24 / 5 + 1);  // and not all.

  const Row plain{.sequence = checked(sampler.open(request)).sequence};
  std::vector<Event> events;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Logits logits{.data = rows[i].data(), .rows = 1};
    REQUIRE(sampler.sample({.logits = logits, .rows = {&plain, 1}}, events).ok());
    CHECK(events.at(0).token == tokens[i]);
  }

  // No rejected draft is left in the cache: the last row is that of the text fed afresh.
  Tokens history = request.prompt;
  history.insert(history.end(), tokens.begin(), tokens.end() - 1);
  model->release(drafted);
  CHECK(distance(row_after(*model, first, 0, history), rows.back()) < 0.15);
}

}  // namespace
}  // namespace tombola::test
