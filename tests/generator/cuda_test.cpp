// The whole pipeline on a GPU: the simulated model's CUDA form, running ahead of the host.

#include <thread>

#include "tests/cuda/gpu.hpp"
#include "tests/generator/support.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

SimulatedOptions on_gpu(SimulatedOptions options) {
  options.cuda_device = 0;
  need_gpu();
  return options;
}

std::vector<Outcome> run(const SimulatedOptions& shape, const std::vector<Request>& requests,
                         GeneratorOptions options, std::int32_t workers) {
  WatchedModel model(shape);
  model.keeps_previous = true;
  options.vocabulary = model.inner->vocabulary();
  options.cuda_device = shape.cuda_device;
  std::vector<Outcome> outcomes;
  {
    const Runtime runtime = value_of(Runtime::create({.workers = workers}));
    Generator generator = value_of(Generator::create(runtime, model, options));
    outcomes = run_together(generator, requests);
  }
  CHECK(model.released_each_once());
  if (shape.cuda_device && !options.half_batches) CHECK(model.tokens_fed_ahead > 0);
  return outcomes;
}

TEST_CASE("the GPU gives the CPU's tokens with penalties and DRY, running ahead") {
  const std::int32_t vocabulary = GENERATE(std::int32_t{small_vocabulary}, 128256);
  const auto [workers, own_thread, half_batches] = GENERATE(table<int, bool, bool>(
      {{0, false, false}, {2, false, false}, {2, true, false}, {2, true, true}}));
  CAPTURE(vocabulary, workers, own_thread, half_batches);
  const SimulatedOptions shape{.vocabulary_size = vocabulary, .pool_rows = 4};
  SimulatedOptions gpu = on_gpu(shape);
  gpu.forward_time = std::chrono::microseconds(100);

  std::vector<Request> requests;
  requests.reserve(40);
  for (std::uint64_t number = 0; number < 40; ++number) {
    requests.push_back(varied_request(number));
  }
  requests[3].params.n = 3;
  requests.push_back(endless_request(1, 5000));
  requests.back().params.max_tokens = 200;
  requests.push_back({.params = {.max_tokens = 8, .beam_width = 4}, .prompt = {1, 2, 3}});
  requests.push_back({.params = {.temperature = 0,
                                 .logit_bias = {{2, 1}},
                                 .repetition_penalty = 1.5,
                                 .max_tokens = 8,
                                 .beam_width = 3,
                                 .dialect = Dialect::transformers},
                      .prompt = {1, 2, 3}});

  const std::vector<Outcome> expected = run(shape, requests, {}, 2);
  const std::vector<Outcome> found = run(
      gpu, requests,
      {.max_batch_sequences = 16, .own_thread = own_thread, .half_batches = half_batches}, workers);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i, found[i].status.message);
    CHECK(expected[i].status.ok());
    CHECK(found[i].same_as(expected[i]));
  }
  // The first beam of each search holds its results.
  for (const std::size_t beam : {expected.size() - 3 - 4, expected.size() - 3}) {
    CHECK(found[beam].hypotheses.at(0).tokens == expected[beam].hypotheses.at(0).tokens);
  }
}

TEST_CASE("on the GPU, a row whose plan is late is drawn from a copy") {
  const SimulatedOptions shape{.vocabulary_size = 128256};
  std::vector<Request> requests{short_request(0, 12), short_request(1, 12), short_request(2, 3000)};
  const std::vector<Outcome> expected = run(shape, requests, {}, 0);
  for (const int slow : {0, 1}) {
    requests[slow].processor = std::make_shared<HookProcessor>(
        [] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  }
  const std::vector<Outcome> found = run(on_gpu(shape), requests, {}, 1);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i, found[i].status.message);
    CHECK(found[i].same_as(expected[i]));
  }
}

TEST_CASE("the GPU's passes are timed on its own clock, in order") {
  SimulatedOptions gpu = on_gpu(small_model);
  const auto model = value_of(SimulatedModel::create(gpu));
  const Token token = 1;
  for (std::int32_t position = 0; position < 10; ++position) {
    const Chunk chunk{SequenceId{1}, position, {&token, 1}, position % 2 == 0};
    REQUIRE(model->forward({{&chunk, 1}}).ok());
  }
  const std::vector<SimulatedPass> passes = value_of(model->take_passes());
  REQUIRE(passes.size() == 10);
  std::int64_t last_end_ns = 1;
  for (const SimulatedPass& pass : passes) {
    CHECK(pass.start_ns >= last_end_ns);
    CHECK(pass.end_ns >= pass.start_ns);
    last_end_ns = pass.end_ns;
  }
}

}  // namespace
}  // namespace tombola::testing
