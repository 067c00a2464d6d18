#include <pthread.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/generator.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::testing {
namespace {

using Json = nlohmann::json;

const std::vector<float> flat(64, 0);

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

Request with_processor() { return {.processor = std::make_shared<Ascending>(10)}; }

TEST_CASE("stats count steps, rows, tokens, refusals, failures and live sequences") {
  const Runtime runtime = must(Runtime::create({.workers = 0}));
  std::optional<Sampler> sampler = must(Sampler::create(runtime, {{.size = 64}, 3}));
  const std::vector<Row> rows = open_rows(*sampler, 3, {.params = {.temperature = 0}});
  CHECK(sampler->open({}).status().code == Code::busy);
  CHECK_FALSE(sampler->open({.params = {.top_p = 2}}).ok());
  CHECK_FALSE(sampler->restore({}).ok());
  std::vector<Event> events;
  CHECK_FALSE(sampler->sample({.rows = rows}, events).ok());

  must(sampler->sample({logits_of(flat), rows}, events));
  draw(*sampler, {.sequence = rows[0].sequence, .draft = Tokens{0, 0}}, std::vector<float>(192));
  draw(*sampler, rows[1], std::vector<float>(64, NAN));
  must(sampler->post({logits_of(flat), {&rows[2], 1}}));
  must(sampler->close(rows[2].sequence));
  receive_rows(*sampler, 1);

  const Stats stats = runtime.stats();
  CHECK(stats.steps == 4);
  CHECK(stats.rows == 6);
  CHECK(stats.tokens == 6);
  CHECK(stats.refusals == 4);
  CHECK(stats.failed_rows == 1);
  CHECK(stats.late_plans == 0);
  CHECK(stats.live_sequences == 2);
  CHECK(stats.admission.count == 3);
  CHECK(stats.draw.count == 6);
  CHECK(stats.queue_wait.count == 0);
  // With no workers, all of the work is inside the host's calls.
  CHECK(stats.host_blocked_ns > stats.admission.sum_ns + stats.draw.sum_ns);

  sampler->receive(events, std::chrono::milliseconds(1));
  CHECK(runtime.stats().host_blocked_ns == stats.host_blocked_ns);

  sampler.reset();
  CHECK(runtime.stats().live_sequences == 0);
  CHECK(runtime.stats().tokens == stats.tokens);
  CHECK(runtime.stats().draw.buckets == stats.draw.buckets);
}

TEST_CASE("a plan is late only if no actor has made it when its step comes") {
  const auto executor = std::make_shared<ManualExecutor>();
  const auto loop = must(actors::StepLoop::create(executor, {.vocabulary = {.size = 64}}));
  const Row row{open(*loop, with_processor())};
  for (int step = 0; step < 3; ++step) {
    executor->run_all();
    draw(*loop, row, flat);
  }
  Stats stats = executor->observer().stats();
  CHECK(stats.late_plans == 0);
  CHECK(stats.plan.count == 2);
  CHECK(stats.queue_wait.count == 3);

  draw(*loop, row, flat);
  stats = executor->observer().stats();
  CHECK(stats.late_plans == 1);
  CHECK(stats.plan.count == 3);
  CHECK(stats.draw.count == 4);
}

TEST_CASE("stats may be read, and traces taken, while loops come and go") {
  const Runtime runtime = must(Runtime::create({.workers = 2, .trace_spans = 50}));
  std::atomic<int> running = 3;
  const auto work = [&] {
    for (int loop = 0; loop < 10; ++loop) {
      Sampler sampler = must(Sampler::create(runtime, {{.size = 64}}));
      const Row row{open(sampler, with_processor())};
      for (int step = 0; step < 20; ++step) draw(sampler, row, flat);
    }
    --running;
  };
  const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
  for (std::uint64_t tokens = 0; running > 0; std::this_thread::yield()) {
    const std::uint64_t before = std::exchange(tokens, runtime.stats().tokens);
    REQUIRE(before <= tokens);
    must(runtime.trace_json());
  }
  CHECK(runtime.stats().tokens == 600);
  CHECK(runtime.stats().live_sequences == 0);
}

TEST_CASE("a duration on a bound is in that bucket, and Prometheus gets running totals") {
  actors::Durations durations;
  for (const std::int64_t ns :
       {1L, 1000L, 1001L, 4000L, 4'194'304'000L, 4'194'304'001L, 1L << 40}) {
    durations.add(ns);
  }
  Stats stats{.host_blocked_ns = 20'050'000'000, .late_plans = 7, .live_sequences = 3};
  durations.add_to(stats.plan);
  const std::string text = prometheus_text(stats);
  CHECK(text.starts_with("# HELP tombola_host_blocked_seconds_total "));
  for (const char* lines : {"\n# TYPE tombola_host_blocked_seconds_total counter\n"
                            "tombola_host_blocked_seconds_total 20.05\n",
                            "\ntombola_late_plans_total 7\n", " gauge\ntombola_live_sequences 3\n",
                            "\n# TYPE tombola_plan_seconds histogram\n"
                            "tombola_plan_seconds_bucket{le=\"0.000001\"} 2\n"
                            "tombola_plan_seconds_bucket{le=\"0.000002\"} 3\n"
                            "tombola_plan_seconds_bucket{le=\"0.000004\"} 4\n",
                            "\ntombola_plan_seconds_bucket{le=\"4.194304\"} 5\n"
                            "tombola_plan_seconds_bucket{le=\"+Inf\"} 7\n"
                            "tombola_plan_seconds_sum 1107.900241779\n"
                            "tombola_plan_seconds_count 7\n",
                            "\ntombola_draw_seconds_sum 0\n"}) {
    INFO(lines);
    CHECK(has(text, lines));
  }
}

TEST_CASE("a trace keeps only the latest spans, and only when asked") {
  CHECK(has(must(Runtime::create({.workers = 0})).trace_json().status().message, "trace_spans"));
  for (const std::int32_t spans : {-1, INT32_MAX}) {
    CHECK(has(Runtime::create({.trace_spans = spans}).status().message, "trace_spans"));
  }
  const Runtime runtime = must(Runtime::create({.workers = 0, .trace_spans = 3}));
  const auto span_names = [&] {
    const Json trace = Json::parse(must(runtime.trace_json()));
    std::string names;
    for (const Json& event : trace.at("traceEvents")) {
      if (event.at("ph") == "X") names += event.at("name").get<std::string>() + " ";
    }
    return names;
  };
  CHECK(span_names().empty());
  Sampler sampler = must(Sampler::create(runtime, {{.size = 64}}));
  const Row row{open(sampler, {})};
  for (int step = 0; step < 100; ++step) draw(sampler, row, flat);
  must(sampler.close(row.sequence));
  CHECK(span_names() == "sample draw close ");
}

TEST_CASE("processors run on named threads") {
  struct Witness final : Processor {
    void accept(Token /*token*/) override {}
    void fill_mask(std::span<std::int32_t> /*mask*/) override {
      pthread_getname_np(pthread_self(), thread.data(), thread.size());
    }
    std::array<char, 16> thread{};
  };

  Sampler sampler = make_sampler({.size = 64}, 1);
  const auto witness = std::make_shared<Witness>();
  const Row row{open(sampler, {.processor = witness})};
  while (!sampler.ready(row.sequence)) std::this_thread::yield();
  CHECK(std::string(witness->thread.data()) == "tombola-process");
  draw(sampler, row, flat);
  while (!sampler.ready(row.sequence)) std::this_thread::yield();
  CHECK(std::string(witness->thread.data()) == "tombola-process");
}

TEST_CASE("a generator is counted and traced, and no token shows in stats, trace or log") {
  constexpr Token secret = 98765;
  std::string log;
  const Runtime runtime =
      must(Runtime::create({.workers = 2,
                            .log = [&](LogLevel, std::string_view line) { log += line; },
                            .log_level = LogLevel::debug,
                            .trace_spans = 10'000}));
  const auto model = must(SimulatedModel::create({.forward_time = {}}));
  Vocabulary vocabulary = model->vocabulary();
  vocabulary.text.at(secret) = "swordfish";
  std::optional<Generator> generator = must(Generator::create(runtime, *model, {vocabulary}));
  const Request request{
      .params = {.allowed_token_ids = Tokens{secret}, .max_tokens = 5, .stop = {"swordfish!"}},
      .prompt = Tokens(300, secret)};
  must(generator->submit(request));
  CHECK_FALSE(generator->submit({.prompt = {secret * 100}}).ok());
  std::string text;
  for (std::vector<Event> events; events.empty() || events.back().finish == Finish::none;) {
    generator->receive(events, std::chrono::seconds(1));
    for (const Event& event : events) text += event.text;
  }
  REQUIRE(has(text, "swordfish"));

  std::set<std::string> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    threads.insert(name);
  }
  CHECK(threads.contains("tombola-forward"));
  generator.reset();

  const Stats stats = runtime.stats();
  CHECK(stats.tokens == 5);
  CHECK(stats.refusals == 1);
  CHECK(stats.live_sequences == 0);
  // Digits in a time may spell anything, so the times are left out.
  Json trace = Json::parse(must(runtime.trace_json()));
  for (Json& event : trace.at("traceEvents")) event["ts"] = event["dur"] = 0;
  Stats untimed = stats;
  untimed.host_blocked_ns = untimed.admission.sum_ns = untimed.plan.sum_ns = 0;
  untimed.queue_wait.sum_ns = untimed.draw.sum_ns = 0;
  REQUIRE(has(trace.dump(), "forward pass"));
  REQUIRE_FALSE(log.empty());
  for (const std::string& shown : {trace.dump(), prometheus_text(untimed), log}) {
    CHECK_FALSE(has(shown, "swordfish"));
    CHECK_FALSE(has(shown, std::to_string(secret)));
  }
}

}  // namespace
}  // namespace tombola::testing
