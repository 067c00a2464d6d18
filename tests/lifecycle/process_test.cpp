// Starts and stops, several runtimes, and children of fork().

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>

#include "tests/generator/support.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tombola/tombola.h"

namespace tombola::testing {
namespace {

bool no_thread_is_left() {
  return comes_true([] { return threads_named("tombola-") == 0; });
}

TEST_CASE("a thousand starts and stops with work in flight leave no thread or descriptor") {
  const Toy toy(small_vocabulary);
  const std::int64_t descriptors = open_descriptors();
  WatchedModel model;
  for (int round = 0; round < 1000; ++round) {
    std::optional<Runtime> runtime = must(Runtime::create({.workers = round % 4}));
    Sampler sampler = must(Sampler::create(*runtime, {toy.vocabulary(), 4}));
    GeneratorOptions options = model.options();
    options.max_sequences = options.max_unread_events = 8;
    Generator generator = must(Generator::create(*runtime, model, options));
    if (round % 3 == 0) runtime.reset();

    const std::vector<Row> rows = open_rows(sampler, 3, endless_request(round, 300));
    must(sampler.post({logits_of(toy.logits({})), rows}));
    must(generator.submit(endless_request(round, 300)));
    std::vector<Event> events;
    if (round % 5 < 2) {
      generator.receive(events, std::chrono::minutes(1));
      REQUIRE(events.at(0).token);
    }
  }
  CHECK(model.released_each_once());
  CHECK(no_thread_is_left());
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("no thread of a runtime outlives its destructor") {
  REQUIRE(no_thread_is_left());
  for (int i = 0; i < 200; ++i) {
    CHECK(Runtime::create({.workers = 1}).ok());
    REQUIRE(threads_named("tombola-") == 0);
  }
}

TEST_CASE("a runtime and a generator may end on another thread than the one that made them") {
  WatchedModel model;
  Generator generator =
      must(Generator::create(must(Runtime::create({.workers = 1})), model, model.options()));
  std::thread([&] { const Generator last_owner = std::move(generator); }).join();
  CHECK(no_thread_is_left());
}

TEST_CASE("two runtimes share no sequence and no count, and one outlives the other") {
  const Toy toy;
  const std::vector<Request> requests = mixed_requests(12, 8);
  const std::vector<Tokens> expected = decode_alone(toy, requests);
  const Runtime second = must(Runtime::create({.workers = 2}));
  Sampler survivor = must(Sampler::create(second, {toy.vocabulary()}));
  {
    WatchedModel model;
    const Runtime first = must(Runtime::create({.workers = 1}));
    Generator generator = must(Generator::create(first, model, model.options()));
    const SequenceId foreign = must(generator.submit(endless_request(1))).sequence;
    wait_until([&] { return first.stats().tokens > 0; });
    CHECK(second.stats().tokens == 0);
    CHECK(decode(survivor, toy, requests) == expected);
    CHECK(survivor.close(foreign).code == Code::not_found);
  }
  CHECK(decode(survivor, toy, requests, {.posted = true}) == expected);
}

/// Runs it in a child, and returns that one's exit status. A hang ends with a signal, and -1.
int in_child(const std::function<int()>& function) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(function());
    } catch (...) {
      _exit(100);
    }
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

bool names_fork(const Status& status) {
  return status.code == Code::invalid_argument &&
         status.message.find("fork()") != std::string::npos;
}

TEST_CASE("a child of fork is refused every call, and the parent's tokens are unchanged") {
  const std::int32_t workers = GENERATE(0, 2);
  const Toy toy(small_vocabulary);
  WatchedModel model;
  std::optional<Runtime> runtime = must(Runtime::create({.workers = workers, .trace_spans = 8}));
  std::optional<Sampler> sampler = must(Sampler::create(*runtime, {toy.vocabulary()}));
  std::optional<Generator> generator = must(Generator::create(*runtime, model, model.options()));
  const Row row{open(*sampler, endless_request(1))};
  const Step step{logits_of(toy.logits({})), {&row, 1}};
  const Request request = short_request(2, 500);
  const SequenceId running = must(generator->submit(request)).sequence;

  const int first_not_refused = in_child([&] {
    std::vector<Event> events;
    const auto received = [&](auto& loop) {
      loop.receive(events, std::chrono::hours(1));
      return events.at(0).status;
    };
    const Token token = 0;
    const auto with_no_events = [&](const Status& status) {
      return events.empty() ? status : Status{};
    };
    events.resize(1);
    const std::vector<Status> answers = {
        Sampler::create(*runtime, {toy.vocabulary()}).status(),
        Generator::create(*runtime, model, model.options()).status(),
        runtime->trace_json().status(),
        sampler->open({}).status(),
        with_no_events(sampler->sample(step, events)),
        sampler->post(step),
        received(*sampler),
        sampler->commit(row.sequence, 0).status(),
        sampler->fork(row.sequence).status(),
        sampler->roll_back(row.sequence, 0),
        sampler->snapshot(row.sequence).status(),
        sampler->restore({}).status(),
        with_no_events(sampler->score(step.logits, {&token, 1}, 0, events)),
        sampler->edit_in_place(step),
        sampler->record(1, nullptr),
        sampler->close(row.sequence),
        generator->submit(request).status(),
        generator->cancel(running),
        received(*generator)};
    const auto wrong = std::ranges::find_if_not(answers, names_fork);
    if (wrong != answers.end()) return static_cast<int>(wrong - answers.begin()) + 1;
    if (sampler->descriptor() != -1 || generator->descriptor() != -1) return 50;
    generator.reset();
    sampler.reset();
    runtime.reset();
    return 0;
  });
  CHECK(first_not_refused == 0);

  Outcomes outcomes;
  receive_ends(*generator, outcomes, 1);
  CHECK(outcomes.at(running).same_as(run_alone(request)));
}

TEST_CASE("a child of fork is refused its parent's C handles") {
  const tombola_runtime_options options{.struct_size = sizeof options, .workers = 1};
  tombola_runtime* runtime = nullptr;
  REQUIRE(tombola_runtime_create(&options, &runtime) == TOMBOLA_OK);
  CHECK(in_child([&] {
          tombola_stats stats{.struct_size = sizeof stats};
          const tombola_code code = tombola_runtime_stats(runtime, &stats);
          tombola_runtime_destroy(runtime);
          return static_cast<int>(code);
        }) == TOMBOLA_INVALID_ARGUMENT);
  tombola_runtime_destroy(runtime);
}

// The sanitizers let no such child start threads, and need address space without a cap.
#ifndef TOMBOLA_SANITIZED
TEST_CASE("a runtime that cannot have its threads is refused, and a smaller one is not") {
  CHECK(in_child([] {
          rlim_t pages = 0;
          std::ifstream("/proc/self/statm") >> pages;
          const rlim_t cap = pages * getpagesize() + (rlim_t{512} << 20);  // For some 60 stacks.
          const rlimit limit{cap, cap};
          if (setrlimit(RLIMIT_AS, &limit) != 0) return 1;
          const Status status = Runtime::create({.workers = 1000}).status();
          if (status.code != Code::internal_error || !status.message.starts_with("workers")) {
            return 2;
          }
          return Runtime::create({.workers = 1}).ok() ? 0 : 3;
        }) == 0);
}

TEST_CASE("a child of fork can make a runtime of its own") {
  const Toy toy;
  const std::vector<Request> requests = mixed_requests(12, 8);
  Sampler parents = make_sampler(toy.vocabulary(), 2);
  const std::vector<Tokens> expected = decode(parents, toy, requests);
  CHECK(in_child([&] {
          Sampler own = make_sampler(toy.vocabulary(), 2);
          return decode(own, toy, requests, {.posted = true}) == expected ? 0 : 1;
        }) == 0);
}
#endif

}  // namespace
}  // namespace tombola::testing
