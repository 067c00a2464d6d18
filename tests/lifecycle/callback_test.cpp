// The host destroys our objects from inside its own callbacks.

#include <optional>

#include "tests/generator/support.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tombola/tombola.h"

namespace tombola::testing {
namespace {

/// The last owners of a runtime and its loops, which one callback gives up.
struct Owners {
  void give_up() {
    if (!armed.exchange(false)) return;
    sampler.reset();
    generator.reset();
    runtime.reset();
    gone = true;
  }

  std::optional<Runtime> runtime;
  std::optional<Sampler> sampler;
  std::optional<Generator> generator;
  std::atomic<bool> armed = false;
  std::atomic<bool> gone = false;
};

enum class Callback : std::uint8_t { forward, processor, log };

TEST_CASE("a generator and its runtime may be destroyed from any callback") {
  const Callback callback = GENERATE(Callback::forward, Callback::processor, Callback::log);
  const std::int32_t workers = GENERATE(0, 2);
  CAPTURE(callback, workers);
  Owners owners;
  std::atomic<int> calls = 0;
  const auto reach = [&](Callback here) {
    if (here != callback || (here != Callback::log && ++calls < 5)) return;
    wait_until([&] { return owners.armed || owners.gone; });
    owners.give_up();
  };
  const auto model = std::make_shared<WatchedModel>();
  model->before_forward = [&](const Batch&) {
    reach(Callback::forward);
    return Status{};
  };
  owners.runtime = must(Runtime::create({.workers = workers,
                                         .log = [&](auto, auto) { reach(Callback::log); },
                                         .log_level = LogLevel::warning}));
  owners.generator = must(Generator::create(*owners.runtime, model, model->options()));

  must(owners.generator->submit(endless_request(1)));
  Request request = endless_request(2);
  request.processor = std::make_shared<HookProcessor>([&, plans = 0]() mutable {
    if (callback == Callback::log && ++plans == 5) throw std::runtime_error("to be logged");
    reach(Callback::processor);
  });
  must(owners.generator->submit(std::move(request)));
  owners.armed = true;
  for (std::vector<Event> events; workers == 0 && !owners.gone;) owners.generator->receive(events);

  REQUIRE(comes_true([&] { return owners.gone && model.use_count() == 1; }));
  CHECK(comes_true([] { return threads_named("tombola-") == 0; }));
  CHECK(model->releases == 2);
}

TEST_CASE("a sampler and its runtime may be destroyed from a processor") {
  const std::int32_t workers = GENERATE(0, 2);
  const int fatal_plan = GENERATE(1, 2);  // The first is a preprocessor's, the next a sampler's.
  CAPTURE(workers, fatal_plan);
  const Toy toy;
  Owners owners;
  owners.runtime = must(Runtime::create({.workers = workers}));
  owners.sampler = must(Sampler::create(*owners.runtime, {toy.vocabulary()}));
  owners.armed = workers == 0;
  auto processor = std::make_shared<HookProcessor>([&, plans = 0]() mutable {
    if (++plans != fatal_plan) return;
    wait_until([&] { return owners.armed.load(); });
    owners.give_up();
  });
  const std::weak_ptr<Processor> watched = processor;
  const SequenceId sequence = open(*owners.sampler, {.processor = std::move(processor)});
  if (fatal_plan == 2) CHECK(draw(*owners.sampler, {sequence}, toy.logits({})).token);
  owners.armed = !owners.gone;

  CHECK(comes_true([&] { return owners.gone && watched.expired(); }));
  CHECK(comes_true([] { return threads_named("tombola-") == 0; }));
}

TEST_CASE("destroying a runtime waits for a shutdown that a callback has begun") {
  WatchedModel model;
  Owners owners;
  model.before_forward = [&](const Batch&) {
    wait_until([&] { return owners.armed.load(); });
    owners.give_up();
    return Status{};
  };
  {
    const Runtime runtime = must(Runtime::create({.workers = 1}));
    owners.generator = must(Generator::create(runtime, model, model.options()));
    must(owners.generator->submit(endless_request(1)));
    owners.armed = true;
    wait_until([&] { return owners.gone.load(); });
  }
  CHECK(model.released_each_once());
}

/// A C host whose model destroys the generator in its first pass.
struct CHost {
  static tombola_code forward(void* context, const tombola_chunk* const* /*chunks*/,
                              size_t /*count*/, tombola_logits* logits) {
    CHost& host = *static_cast<CHost*>(context);
    wait_until([&] { return host.armed.load(); });
    tombola_generator_destroy(host.generator);
    ++host.passes;
    logits->data = host.row.data();
    logits->row_count = 1;
    return TOMBOLA_OK;
  }

  static void release(void* context, tombola_sequence /*sequence*/) {
    ++static_cast<CHost*>(context)->releases;
  }

  tombola_generator* generator = nullptr;
  std::array<float, 4> row{};
  std::atomic<bool> armed = false;
  std::atomic<int> passes = 0;
  int releases = 0;
};

TEST_CASE("a C host may destroy its generator from its model") {
  const bool on_caller_thread = GENERATE(false, true);
  CHost host;
  tombola_runtime* runtime = nullptr;
  tombola_events* events = nullptr;
  REQUIRE(tombola_runtime_create(nullptr, &runtime) == TOMBOLA_OK);
  REQUIRE(tombola_events_create(&events) == TOMBOLA_OK);
  const tombola_model model{sizeof model, &host, CHost::forward, CHost::release};
  const tombola_vocabulary vocabulary{.struct_size = sizeof vocabulary, .token_count = 4};
  const tombola_generator_options options{.struct_size = sizeof options,
                                          .vocabulary = &vocabulary,
                                          .on_caller_thread = on_caller_thread};
  REQUIRE(tombola_generator_create(runtime, &model, &options, &host.generator) == TOMBOLA_OK);
  const tombola_token prompt = 1;
  const tombola_request request{
      .struct_size = sizeof request, .prompt = &prompt, .prompt_count = 1};
  tombola_admission admission{.struct_size = sizeof admission};
  REQUIRE(tombola_generator_submit(host.generator, &request, &admission) == TOMBOLA_OK);
  host.armed = true;
  if (on_caller_thread) {
    CHECK(tombola_generator_receive(host.generator, 60'000'000, events) == TOMBOLA_OK);
  }
  wait_until([&] { return host.passes > 0; });
  tombola_runtime_destroy(runtime);
  tombola_events_destroy(events);
  CHECK(host.passes == 1);
  CHECK(host.releases == 1);
}

}  // namespace
}  // namespace tombola::testing
