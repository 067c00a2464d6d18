// Who does which work, and the threads that they do it on.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <thread>

#include "actors/system/actor_threads.hpp"
#include "runtime/cores.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tombola::testing {
namespace {

namespace fs = std::filesystem;

struct ManualLoop {
  explicit ManualLoop(const Vocabulary& vocabulary)
      : loop(must(actors::StepLoop::create(executor, {.vocabulary = vocabulary}))) {}

  std::shared_ptr<ManualExecutor> executor = std::make_shared<ManualExecutor>();
  std::unique_ptr<actors::StepLoop> loop;
};

TEST_CASE("the scheduler runs with the settings that it was given") {
  actors::ActorThreads threads({.count = 3});
  CHECK(threads.thread_count() == 3);
  CHECK(threads.shares_work());
}

TEST_CASE("an idle actor is resumed once, and cannot go idle if its news has come already") {
  actors::Wakeup wakeup;
  int resumes = 0;
  wakeup.set_listener([&] { ++resumes; });
  wakeup.raise();
  CHECK_FALSE(wakeup.arm());
  CHECK(resumes == 0);

  wakeup.lower();
  CHECK(wakeup.arm());
  for (int news = 0; news < 2; ++news) {
    wakeup.raise();
    wakeup.lower();
  }
  CHECK(resumes == 1);
}

TEST_CASE("workers have named threads, and no workers means no threads") {
  REQUIRE(comes_true([] { return threads_named("tombola-") == 0; }));
  const std::int32_t before = threads_named("");
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  decode(sampler, toy, mixed_requests(24, 2));
  CHECK(threads_named("") <= before);

  const Runtime runtime = must(Runtime::create({.workers = 3}));
  CHECK(runtime.workers() == 3);
  CHECK(comes_true([] { return threads_named("tombola-sample") >= 3; }));
  CHECK(comes_true([] { return threads_named("tombola-prepare") >= 2; }));
}

TEST_CASE("logs go to the host's sink, at its level") {
  std::vector<std::pair<LogLevel, std::string>> lines;
  const auto sink = [&](LogLevel level, std::string_view line) {
    lines.emplace_back(level, line);
    throw std::runtime_error("a sink may throw");
  };
  must(Runtime::create({.workers = 0, .log = sink, .log_level = LogLevel::warning}));
  CHECK(lines.empty());
  must(Runtime::create({.workers = 0, .log = sink}));
  CHECK(lines == decltype(lines){{LogLevel::info, "started with 0 workers"}});
}

TEST_CASE("the default workers follow the tightest cgroup quota") {
  const auto cores = [](const std::map<std::string, std::string>& files) {
    const fs::path root =
        fs::temp_directory_path() / ("tombola-cgroup-" + std::to_string(getpid()));
    for (const auto& [path, text] : files) {
      fs::create_directories((root / path).parent_path());
      std::ofstream(root / path) << text;
    }
    const std::optional<std::int32_t> found = cgroup_cores(root);
    fs::remove_all(root);
    return found.value_or(-1);
  };
  CHECK(cores({{"proc/self/cgroup", "0::/a/b\n"},
               {"sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"},
               {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"}}) == 3);
  CHECK(cores({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}) == -1);
  CHECK(cores({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 4);
  CHECK(default_workers(1) == 0);
  CHECK(default_workers(8) == 4);
}

TEST_CASE("a small step sends no message, and a large one sends one") {
  const Toy toy(128'000);
  const ManualLoop rig(toy.vocabulary());
  const std::vector<Row> rows = open_rows(*rig.loop, 64, {.params = {.top_p = 0.9}});
  draw(*rig.loop, rows[0], toy.logits({}));
  CHECK(rig.executor->waiting() == 0);

  must(rig.loop->post({logits_of(toy.logits({})), rows}));
  CHECK(rig.executor->waiting() == 1);
  CHECK(rig.executor->run_all() == 4);  // The first sampler passes it on to the others.
  std::vector<Event> events;
  rig.loop->receive(events);
  CHECK(events.size() == rows.size());
}

TEST_CASE("sample never waits for an actor that has not begun, and mailboxes stay short") {
  const Toy toy(20'000);
  const std::vector<Request> requests = mixed_requests(36, 8);
  const ManualLoop rig(toy.vocabulary());
  CHECK(decode(*rig.loop, toy, requests) == decode_alone(toy, requests));
  CHECK(rig.executor->waiting() <= 2 * requests.size());
  // The messages that are still unread serve the next sequences too.
  for (int round = 0; round < 3; ++round) decode(*rig.loop, toy, requests);
  CHECK(rig.executor->waiting() <= 2 * requests.size());
}

TEST_CASE("a row that comes before its admission or its plan is parked, and holds up no other") {
  // Only token 0 is allowed at first. The plan that releases all the others is a costly one.
  constexpr std::int32_t size = 5000;
  Params params{.temperature = 0, .min_tokens = 1, .stop_token_ids = Tokens(size - 1)};
  std::iota(params.stop_token_ids.begin(), params.stop_token_ids.end(), 1);
  std::vector<float> logits(size);
  logits[7] = 1;
  const ManualLoop rig({.size = size});
  const std::vector<Row> rows{{open(*rig.loop, {params})}, {open(*rig.loop, {})}};
  std::vector<Event> events;
  for (const Token token : {0, 7}) {
    CAPTURE(token);
    CHECK_FALSE(rig.loop->ready(rows[0].sequence));
    must(rig.loop->post({logits_of(logits), rows}));
    rig.loop->receive(events);
    REQUIRE(events.size() == 1);
    CHECK(events[0].sequence == rows[1].sequence);

    rig.executor->run_all();
    rig.loop->receive(events);
    CHECK(events.at(0).token == token);
  }
}

TEST_CASE("a long sequence is freed by a preprocessor") {
  const ManualLoop rig({.size = 3});
  const SequenceId id = open(*rig.loop, {.prompt = Tokens(400'000)});
  rig.executor->run_all();
  CHECK(rig.loop->ready(id));
  must(rig.loop->close(id));
  CHECK(rig.executor->waiting() == 1);
}

TEST_CASE("wake ends a wait, from any thread, and is not lost if it comes first") {
  const ManualLoop rig({.size = 3});
  std::thread waker([&] { rig.loop->wake(); });
  rig.loop->wait(std::chrono::microseconds::max());
  waker.join();

  const int descriptor = rig.loop->descriptor();
  std::vector<Event> events;
  rig.loop->wake();
  rig.loop->receive(events);
  CHECK(readable(descriptor, 0));
  rig.loop->receive(events);
  CHECK_FALSE(readable(descriptor, 0));
  rig.loop->wait(std::chrono::microseconds::max());
}

TEST_CASE("loops on several threads share a runtime") {
  const Toy toy;
  const std::vector<Request> requests = mixed_requests(48, 8);
  const Runtime runtime = must(Runtime::create({.workers = 2}));
  std::vector<std::vector<Tokens>> outputs(3);
  std::vector<std::thread> hosts(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    hosts[i] = std::thread([&, i] {
      Sampler sampler = must(Sampler::create(runtime, {toy.vocabulary()}));
      outputs[i] = decode(sampler, toy, requests, {.posted = i != 0, .shuffle_seed = i});
    });
  }
  for (std::thread& host : hosts) host.join();
  CHECK(outputs == decltype(outputs)(3, decode_alone(toy, requests)));
}

}  // namespace
}  // namespace tombola::testing
