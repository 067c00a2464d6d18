// However a generator is set up and whatever else it runs, a request gets the tokens it gets alone.

#include <algorithm>
#include <future>
#include <limits>
#include <set>
#include <thread>

#include "tests/generator/support.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

Generator make_generator(WatchedModel& model, GeneratorOptions options, std::int32_t workers = 2) {
  const Runtime runtime = value_of(Runtime::create({.workers = workers}));
  return value_of(Generator::create(runtime, model, std::move(options)));
}

std::vector<float> last_row(SimulatedModel& model, SequenceId sequence,
                            std::span<const Token> tokens, std::size_t chunk_size) {
  Logits logits;
  for (std::size_t fed = 0; fed < tokens.size(); fed += chunk_size) {
    const Chunk chunk{sequence, static_cast<std::int32_t>(fed),
                      tokens.subspan(fed, std::min(chunk_size, tokens.size() - fed)), true};
    logits = value_of(model.forward({{&chunk, 1}}));
  }
  const auto* row = static_cast<const float*>(logits.row_pointers[0]);
  return {row, row + small_vocabulary};
}

TEST_CASE("a simulated row depends on every token and its place, and not on the chunks") {
  const auto model =
      value_of(SimulatedModel::create({.vocabulary_size = small_vocabulary, .pool_rows = 1000}));
  const std::vector<Token> tokens{5, 6, 7, 8, 9};
  const std::vector<float> whole = last_row(*model, SequenceId{1}, tokens, 5);
  CHECK(last_row(*model, SequenceId{2}, tokens, 2) == whole);

  // Two sequences get the same row of the pool by chance, once in a thousand times.
  std::set<std::vector<float>> rows;
  std::vector<Token> reordered = tokens;
  for (std::uint64_t id = 3; std::ranges::next_permutation(reordered).found; ++id) {
    rows.insert(last_row(*model, SequenceId{id}, reordered, 5));
  }
  CHECK(rows.size() > 100);

  const Chunk repeated{SequenceId{1}, 4, tokens, true};
  CHECK(model->forward({{&repeated, 1}}).status().code == Code::invalid_argument);
}

TEST_CASE("tokens do not depend on workers, batch limits, half-batches or the thread") {
  static const auto [requests, alone] = [] {
    std::pair<std::vector<Request>, std::vector<Outcome>> cases;
    for (std::uint64_t number = 0; number < 30; ++number) {
      cases.second.push_back(run_alone(cases.first.emplace_back(varied_request(number))));
    }
    return cases;
  }();
  REQUIRE(std::ranges::count(alone, Finish::stop, &Outcome::finish) > 2);
  REQUIRE(std::ranges::count(alone, Finish::length, &Outcome::finish) > 2);

  const int workers = GENERATE(0, 1, 3);
  const auto [sequences, tokens] = GENERATE(table<int, int>({{1, 512}, {5, 7}, {64, 3}, {64, 90}}));
  const bool half_batches = GENERATE(false, true);
  const bool own_thread = GENERATE(false, true);
  CAPTURE(workers, sequences, tokens, half_batches, own_thread);
  WatchedModel model;
  model.keeps_previous = half_batches;
  GeneratorOptions options = model.options();
  options.max_batch_sequences = sequences;
  options.max_batch_tokens = tokens;
  options.half_batches = half_batches;
  options.own_thread = own_thread;
  std::set<std::thread::id> threads;
  model.before_forward = [&](const Batch&) {
    threads.insert(std::this_thread::get_id());
    return Status{};
  };
  {
    Generator generator = make_generator(model, options, workers);
    const std::vector<Outcome> together = run_together(generator, requests);
    for (std::size_t i = 0; i < requests.size(); ++i) CHECK(together[i].same_as(alone[i]));
  }
  CHECK(model.released_each_once());
  CHECK(model.most_tokens <= tokens);
  CHECK(model.most_live <= sequences);
  if (half_batches) CHECK(model.most_rows <= (std::min(sequences, 30) + 1) / 2);
  REQUIRE(threads.size() == 1);
  CHECK(threads.contains(std::this_thread::get_id()) == (!own_thread || workers == 0));
}

TEST_CASE("a resumed request goes on as it would have") {
  Request request = short_request(4, 30);
  const std::vector<Token> whole = run_alone(request).tokens;
  request.output.assign(whole.begin(), whole.begin() + 12);
  WatchedModel model;
  Generator generator = make_generator(model, model.options());
  CHECK(run_together(generator, {request})[0].tokens ==
        std::vector(whole.begin() + 12, whole.end()));
}

TEST_CASE("long prompts join a running batch, and may be cancelled as they do") {
  const Request steady = short_request(1, 200);
  Request joiner = short_request(2, 10, 20'000);
  joiner.output = {5, 6};
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_batch_tokens = GENERATE(4096, 100'000);
  options.own_thread = false;
  Generator generator = make_generator(model, options);
  const SequenceId steady_id = value_of(generator.submit(steady)).sequence;
  Outcomes outcomes;
  std::vector<Event> events;
  generator.receive(events, std::chrono::minutes(1));
  for (const Event& event : events) outcomes[steady_id].add(event);

  const SequenceId plain_id = value_of(generator.submit(joiner)).sequence;
  REQUIRE(generator.cancel(value_of(generator.submit(joiner)).sequence).ok());
  joiner.params.n = 2;
  const Admission samples = value_of(generator.submit(joiner));
  REQUIRE(generator.cancel(samples.sequences[1]).ok());
  receive_ends(generator, outcomes, 5);
  joiner.params.n = 1;
  CHECK(outcomes[steady_id].same_as(run_alone(steady)));
  CHECK(outcomes[plain_id].same_as(run_alone(joiner)));
  CHECK(outcomes[samples.sequence].same_as(outcomes[plain_id]));
  CHECK(model.released_each_once());
}

TEST_CASE("a request that has nothing left to draw just ends") {
  Request request = short_request(4, 2);
  request.output = {5, 6};
  WatchedModel model;
  Generator generator = make_generator(model, model.options());
  const Outcome outcome = run_together(generator, {request})[0];
  CHECK(outcome.tokens.empty());
  CHECK(outcome.finish == Finish::length);
}

TEST_CASE("a short prompt passes a long one, which still gets half of the tokens") {
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_batch_tokens = 20;
  std::vector<std::size_t> first_batch;
  model.before_forward = [&](const Batch& batch) {
    if (model.passes > 1) return Status{};
    for (const Chunk& chunk : batch.chunks) first_batch.push_back(chunk.tokens.size());
    return Status{};
  };
  Generator generator = make_generator(model, options, 0);
  run_together(generator,
               {short_request(1, 1, 500), short_request(2, 1, 50), short_request(3, 1, 4)});
  CHECK(first_batch == std::vector<std::size_t>{4, 6, 10});
}

TEST_CASE("with the largest batch limits, every prompt is fed whole in the first pass") {
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_batch_tokens = options.max_batch_sequences = std::numeric_limits<std::int32_t>::max();
  Generator generator = make_generator(model, options, 0);
  run_together(generator, {short_request(1, 1, 500), short_request(2, 1, 4)});
  CHECK(model.passes == 1);
}

TEST_CASE("a row whose plan is late is left out, and drawn later from its own logits") {
  const int workers = GENERATE(1, 2);
  const bool half_batches = GENERATE(false, true);
  const int late_plan = GENERATE(1, 5);
  CAPTURE(workers, half_batches, late_plan);
  const Request slow_alone = short_request(1, 10);
  const Request quick = short_request(2, 50);
  std::atomic<int> plans = 0;
  std::promise<void> go;
  Request slow = slow_alone;
  slow.processor = std::make_shared<HookProcessor>([&, gate = go.get_future().share()] {
    if (++plans == late_plan) gate.wait_for(std::chrono::minutes(2));
  });

  WatchedModel model;
  model.keeps_previous = half_batches;
  GeneratorOptions options = model.options();
  options.half_batches = half_batches;
  Generator generator = make_generator(model, options, workers);
  const SequenceId slow_id = value_of(generator.submit(slow)).sequence;
  wait_until([&] { return plans >= late_plan; });
  const SequenceId quick_id = value_of(generator.submit(quick)).sequence;
  Outcomes outcomes;
  receive_ends(generator, outcomes, 1);
  CHECK(outcomes[quick_id].same_as(run_alone(quick)));
  CHECK(std::ssize(outcomes[slow_id].tokens) == late_plan - 1);

  go.set_value();
  receive_ends(generator, outcomes, 1);
  CHECK(outcomes[slow_id].same_as(run_alone(slow_alone)));
}

TEST_CASE("the samples of a request share one reading of its prompt") {
  const bool can_fork = GENERATE(true, false);
  const auto [prompt_length, batch, readings] =
      GENERATE(table<int, int, int>({{40, 8, 1}, {40, 2, 3}, {2, 8, 1}, {1, 8, 1}}));
  CAPTURE(can_fork, prompt_length, batch);
  constexpr int samples = 5;
  constexpr int length = 12;
  Request request = short_request(9, length, prompt_length);
  request.params.n = samples;

  WatchedModel model;
  model.can_fork = can_fork;
  GeneratorOptions options = model.options();
  options.max_batch_sequences = batch;
  options.max_batch_tokens = 16;
  {
    Generator generator = make_generator(model, options);
    const std::vector<Outcome> outcomes = run_together(generator, {request});
    REQUIRE(outcomes.size() == samples);
    CHECK(outcomes[0].tokens != outcomes[1].tokens);
    request.params.n = 1;
    for (request.sample = 0; request.sample < samples; ++request.sample) {
      CHECK(outcomes[request.sample].same_as(run_alone(request)));
    }
  }
  CHECK(model.tokens_fed ==
        (can_fork ? readings : samples) * (prompt_length - 1) + samples * length);
  CHECK(model.released_each_once());
}

TEST_CASE("samples outlive the one that was reading their prompt") {
  Request request = short_request(9, 5, 40);
  request.params.n = 3;
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_batch_tokens = 8;
  Generator generator = make_generator(model, options, 0);
  const Admission admission = value_of(generator.submit(request));
  std::vector<Event> events;
  generator.receive(events);
  REQUIRE(model.tokens_fed == 8);
  REQUIRE(generator.cancel(admission.sequence).ok());
  Outcomes outcomes;
  receive_ends(generator, outcomes, 3);
  request.params.n = 1;
  request.sample = 2;
  CHECK(outcomes[admission.sequences[2]].same_as(run_alone(request)));
  CHECK(model.released_each_once());
}

}  // namespace
}  // namespace tombola::testing
