#include <algorithm>
#include <cmath>

#include "tests/generator/support.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

Request search(std::int32_t width, std::int32_t max_tokens) {
  return {.params = {.max_tokens = max_tokens, .beam_width = width}, .prompt = {2, 1, 0, 2, 2}};
}

/// From a model that is fed the whole sequence afresh for each token, and so never forks.
double logprob_of(const SimulatedOptions& options, std::vector<Token> history,
                  const std::vector<Token>& tokens) {
  const auto model = value_of(SimulatedModel::create(options));
  double sum = 0;
  for (const Token token : tokens) {
    const Chunk chunk{SequenceId{1}, 0, history, true};
    const auto* row =
        static_cast<const float*>(value_of(model->forward({{&chunk, 1}})).row_pointers[0]);
    double mass = 0;
    for (Token each = 0; each < options.vocabulary_size; ++each)
      mass += std::exp(double{row[each]});
    sum += row[token] - std::log(mass);
    history.push_back(token);
    model->release(chunk.sequence);
  }
  return sum;
}

TEST_CASE("each beam's KV cache follows its parent, among other requests") {
  const SimulatedOptions shape{.vocabulary_size = small_vocabulary, .pool_rows = 50};
  const int workers = GENERATE(0, 2);
  const bool half_batches = GENERATE(false, true);
  CAPTURE(workers, half_batches);
  WatchedModel model(shape);
  model.keeps_previous = half_batches;
  GeneratorOptions options = model.options();
  options.max_batch_sequences = 9;
  options.half_batches = half_batches;
  const std::vector<Request> requests{search(4, 12), varied_request(1), search(6, 9),
                                      varied_request(2)};
  {
    const Runtime runtime = value_of(Runtime::create({.workers = workers}));
    Generator generator = value_of(Generator::create(runtime, model, options));
    const std::vector<Outcome> outcomes = run_together(generator, requests);
    CHECK(outcomes[4].same_as(run_alone(requests[1], shape)));
    CHECK(outcomes[11].same_as(run_alone(requests[3], shape)));
    for (const auto& [first, width] : {std::pair{0, 4}, std::pair{5, 6}}) {
      REQUIRE(outcomes[first].status.message.empty());
      REQUIRE_FALSE(outcomes[first].hypotheses.empty());
      for (const Hypothesis& found : outcomes[first].hypotheses) {
        CHECK(found.tokens.size() == (width == 4 ? 12 : 9));
        CHECK(found.logprob ==
              Approx(logprob_of(shape, requests[0].prompt, found.tokens)).margin(1e-3));
      }
    }
  }
  CHECK(model.released_each_once());
  CHECK(model.most_live <= 9);
}

TEST_CASE("a wide enough search finds the likeliest continuation") {
  const SimulatedOptions tiny{.vocabulary_size = 3, .shape = RowShape::unsure, .pool_rows = 50};
  const Request request = search(27, 4);
  double best = -INFINITY;
  for (int code = 0; code < 81; ++code) {
    const std::vector<Token> tokens{code % 3, code / 3 % 3, code / 9 % 3, code / 27};
    best = std::max(best, logprob_of(tiny, request.prompt, tokens));
  }
  WatchedModel model(tiny);
  Generator generator = value_of(
      Generator::create(value_of(Runtime::create({.workers = 1})), model, model.options()));
  const std::vector<Token> found = run_together(generator, {request})[0].hypotheses.at(0).tokens;
  CHECK(logprob_of(tiny, request.prompt, found) == Approx(best));
}

TEST_CASE("a search ends as a whole") {
  SimulatedOptions shape = small_model;
  const Code expected = GENERATE(Code::cancelled, Code::host_error, Code::busy);
  if (expected == Code::busy) shape.kv_tokens = 60;
  WatchedModel model(shape);
  model.can_fork = expected != Code::host_error;
  Generator generator = value_of(
      Generator::create(value_of(Runtime::create({.workers = 0})), model, model.options()));
  const Admission admission = value_of(generator.submit(search(3, 1000)));
  if (expected == Code::cancelled) {
    std::vector<Event> events;
    while (model.passes < 5) generator.receive(events);
    REQUIRE(generator.cancel(admission.sequences[1]).ok());
  }
  Outcomes outcomes;
  receive_ends(generator, outcomes, 3);
  for (const SequenceId beam : admission.sequences) CHECK(outcomes[beam].status.code == expected);
  CHECK(model.released_each_once());
}

}  // namespace
}  // namespace tombola::testing
