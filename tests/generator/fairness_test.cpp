// A request that needs many places in the batch neither starves nor makes others starve. Time is
// counted in forward passes.

#include "tests/generator/support.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

constexpr std::int32_t batch = 16;

Request plain(std::int32_t max_tokens, Params params = {}) {
  params.max_tokens = max_tokens;
  params.ignore_eos = true;
  params.seed = 1;
  return {.params = params, .prompt = {1, 2, 3}};
}

struct Rig {
  Rig() : generator(make(model)) {}

  static Generator make(WatchedModel& model) {
    GeneratorOptions options = model.options();
    options.max_batch_sequences = batch;
    return value_of(Generator::create(value_of(Runtime::create({.workers = 0})), model, options));
  }

  SequenceId submit(const Request& request) {
    return value_of(generator.submit(request)).sequences.back();
  }

  /// Runs until the sequence ends, and returns the number of passes so far.
  std::int64_t pass_that_ends(SequenceId sequence, const std::function<void()>& each_pass = {}) {
    std::vector<Event> events;
    while (outcomes[sequence].finish == Finish::none && model.passes < 2000) {
      if (each_pass) each_pass();
      generator.receive(events);
      for (const Event& event : events) outcomes[event.sequence].add(event);
    }
    return model.passes;
  }

  WatchedModel model;
  Generator generator;
  Outcomes outcomes;
};

TEST_CASE("samples that would fill the batch start in parts, beside a long request") {
  Rig rig;
  rig.submit(plain(1000));
  const SequenceId last_sample = rig.submit(plain(4, {.n = batch}));
  const SequenceId small = rig.submit(plain(4));
  CHECK(rig.pass_that_ends(small) <= 12);
  CHECK(rig.pass_that_ends(last_sample) <= 12);

  Request alone = plain(4);
  alone.sample = batch - 1;
  CHECK(rig.outcomes[last_sample].same_as(run_alone(alone)));
  CHECK(rig.model.most_live <= batch);
}

TEST_CASE("small requests pass a group that has to wait, until only they would hold it up") {
  const bool beams = GENERATE(false, true);
  Rig rig;
  for (int i = 0; i < (beams ? 1 : batch - 2); ++i) rig.submit(plain(100));
  const SequenceId large =
      rig.submit(plain(3, beams ? Params{.beam_width = batch} : Params{.n = 4}));
  CHECK(rig.pass_that_ends(rig.submit(plain(4))) <= 5);

  // Small requests never stop coming, and there is always one that could take a free place.
  const std::int64_t passes = rig.pass_that_ends(large, [&] { rig.submit(plain(10)); });
  CHECK(passes > 100);
  CHECK(passes <= 100 + 10 + 5);
  CHECK(rig.outcomes[large].status.ok());
}

}  // namespace
}  // namespace tombola::testing
