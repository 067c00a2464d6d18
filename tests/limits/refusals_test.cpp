// Past each limit comes a refusal that names it, within a cap on memory and time.

#include <cstdio>
#include <fstream>
#include <set>

#include "cli/replay/line.hpp"
#include "tests/limits/capped.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/generator.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

using namespace limits;

constexpr std::int32_t huge = std::numeric_limits<std::int32_t>::max();

std::string contents_of(const std::string& path) {
  std::ifstream file(TOMBOLA_SOURCE "/" + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

class UnusedModel final : public Model {
 public:
  Result<Logits> forward(const Batch& /*batch*/) override { return Status{Code::host_error, "no"}; }
  void release(SequenceId /*sequence*/) override {}
};

class Trials {
 public:
  /// The inputs are made beforehand, so that the cost is that of the refusal.
  void refuses(const std::string& limit, const std::function<Status()>& call,
               Code code = Code::invalid_argument) {
    Status status;
    const Cost cost = run_capped([&] { status = call(); });
    std::printf("%-24s %7.1f ms %6.1f MiB\n", limit.c_str(), cost.cpu_ms, cost.peak_mib);
    CAPTURE(limit, status.message);
    CHECK(status.code == code);
    CHECK(status.message.find("limits::" + limit) != std::string::npos);
    tried.insert(limit);
  }

  void refuses_body(const std::string& limit, const std::string& body) {
    refuses(limit, [&] { return parse_params(body).status(); });
  }

  void refuses_request(const std::string& limit, Request request) {
    refuses(limit, [&] { return sampler.open(std::move(request)).status(); });
  }

  void refuses_line(const std::string& limit, const std::string& line) {
    refuses(limit, [&] { return cli::read_line(line).status; });
  }

  void refuses_sampler(const std::string& limit, const SamplerOptions& options) {
    refuses(limit, [&] { return Sampler::create(runtime, options).status(); });
  }

  void refuses_generator(const std::string& limit, const GeneratorOptions& options) {
    refuses(limit, [&] { return Generator::create(runtime, model, options).status(); });
  }

  Runtime runtime = must(Runtime::create({.workers = 0}));
  Sampler sampler = must(Sampler::create(runtime, {{.size = 2, .text = {"a", "b"}}, 8192}));
  UnusedModel model;
  std::set<std::string> tried;
};

void try_bodies(Trials& trials) {
  trials.refuses_body("max_json_bytes", std::string(max_json_bytes + 1, ' '));
  trials.refuses_body("max_json_depth", std::string(max_json_bytes, '['));
  trials.refuses_body("max_json_values", R"({"a": [)" + repeated("{},", max_json_bytes / 4));
  trials.refuses_body("max_samples", R"({"n": 1e10})");
  trials.refuses_body("max_beam_width", R"({"beam_width": 1e10})");
  trials.refuses_body("max_pattern_size",
                      R"({"repetition_detection": {"max_pattern_size": 1e10}})");
  const auto list = [](const std::string& key, const std::string& item, std::size_t count) {
    return "{\"" + key + "\": [" + repeated(item + ",", count - 1) + item + "]}";
  };
  trials.refuses_body("max_vocabulary", list("allowed_token_ids", "0", max_vocabulary + 1));
  trials.refuses_body("max_phrases", list("bad_words_ids", "[0]", max_phrases + 1));
  trials.refuses_body("max_strings", list("stop", R"("a")", max_strings + 1));

  std::string keys = "{";
  for (int key = 0; key < 100'000; ++key) keys += "\"k" + std::to_string(key) + "\": 0,";
  keys.back() = '}';
  trials.refuses("max_unused_keys_named", [&] {
    const std::vector<std::string> warnings = must(parse_params(keys)).warnings;
    CHECK(warnings.size() == max_unused_keys_named + 1);
    return Status{Code::invalid_argument, warnings.back()};
  });
}

void try_requests(Trials& trials) {
  trials.refuses_request("max_history", {.prompt = Tokens(max_history), .output = {0}});
  trials.refuses_request("max_phrase_length",
                         {.params = {.stop_sequences = {Tokens(max_phrase_length + 1)}}});
  trials.refuses_request("max_string_bytes",
                         {.params = {.stop = {std::string(max_string_bytes + 1, 'a')}}});
  // Every sample would have its own copy of the output: 16 GiB for a request of 16 MiB.
  trials.refuses_request("max_request_state_bytes",
                         {.params = {.n = max_samples}, .output = Tokens(max_history - 1)});

  trials.refuses("max_top_logprobs", [&] {
    std::vector<Event> events;
    return trials.sampler.score({}, {}, max_top_logprobs + 1, events);
  });

  const SequenceId sequence = open(trials.sampler, {});
  trials.refuses("max_draft_length", [&] {
    const std::vector<float> logits(2 * (max_draft_length + 2));
    return draw(trials.sampler, {.sequence = sequence, .draft = Tokens(max_draft_length + 1)},
                logits)
        .status;
  });

  std::vector<std::byte> snapshot = must(trials.sampler.snapshot(sequence));
  snapshot.resize(max_snapshot_bytes + 1);
  constexpr std::size_t size_offset = 12;
  for (std::size_t i = 0; i < 4; ++i) {
    snapshot[size_offset + i] = static_cast<std::byte>(snapshot.size() >> 8 * i);
  }
  trials.refuses("max_snapshot_bytes", [&] { return trials.sampler.restore(snapshot).status(); });
  must(trials.sampler.close(sequence));
}

/// Samples share their prompt, so these are reckoned at far more than they take.
void try_total_state(Trials& trials) {
  const Request request{.params = {.n = 15}, .prompt = Tokens(max_history - 10)};
  constexpr int requests_that_fit = 8;  // Of 1.875 GiB each.
  std::vector<Admission> open(requests_that_fit);
  for (Admission& admission : open) admission = must(trials.sampler.open(request));
  trials.refuses(
      "max_state_bytes", [&] { return trials.sampler.open(request).status(); }, Code::busy);
  for (int forks = 0; forks < 7; ++forks) must(trials.sampler.fork(open[0].sequence));
  trials.refuses(
      "max_state_bytes", [&] { return trials.sampler.fork(open[0].sequence).status(); },
      Code::busy);
  for (const SequenceId sequence : open[1].sequences) must(trials.sampler.close(sequence));
  CHECK(trials.sampler.open(request).ok());

  Generator generator = must(Generator::create(trials.runtime, trials.model, {{.size = 2}}));
  for (Admission& admission : open) admission = must(generator.submit(request));
  trials.refuses(
      "max_state_bytes", [&] { return generator.submit(request).status(); }, Code::busy);
  std::vector<Event> events;
  for (std::size_t ended = 0; ended < open.size() * request.params.n; ended += events.size()) {
    generator.receive(events, std::chrono::seconds(30));  // The model fails them all.
    REQUIRE_FALSE(events.empty());
  }
  for (Admission& admission : open) admission = must(generator.submit(request));
}

void try_options(Trials& trials) {
  trials.refuses("max_workers", [] { return Runtime::create({.workers = huge}).status(); });
  trials.refuses("max_trace_spans", [] { return Runtime::create({.trace_spans = huge}).status(); });
  trials.refuses_sampler("max_vocabulary", {{.size = huge}});
  trials.refuses_sampler("max_sequences", {{.size = 2}, huge});
  trials.refuses_sampler("max_device_rows", {.vocabulary = {.size = 2}, .max_device_rows = huge});
  trials.refuses_sampler("max_device_tokens",
                         {.vocabulary = {.size = 2}, .max_device_tokens = max_device_tokens + 1});
  Request named{.params = {.logprob_token_ids = std::vector<Token>(max_named_tokens_in_slot + 1)}};
  const SequenceId sequence = (*trials.sampler.open(named)).sequence;
  trials.refuses("max_named_tokens_in_slot", [&] { return trials.sampler.place(sequence, 0); });
  trials.refuses_generator("max_sequences", {{.size = 2}, huge});
  trials.refuses_generator("max_history", {.vocabulary = {.size = 2}, .max_context_tokens = huge});
  trials.refuses_generator("max_unread_events",
                           {.vocabulary = {.size = 2}, .max_unread_events = huge});
}

void try_replay(Trials& trials) {
  trials.refuses_line("max_replay_line_bytes", std::string(max_replay_line_bytes + 1, ' '));
  trials.refuses_line("max_replay_values",
                      R"({"logits": [)" + repeated("0,", 2 * max_replay_values));
  trials.refuses_line("max_replay_values",
                      R"({"logits": [)" + repeated("0,", 127) +
                          R"(0], "steps": 1000000, "params": {"logprobs": 128}})");
  trials.refuses_line("max_replay_steps", R"({"logits": [0], "steps": 1e10})");
  trials.refuses_line("max_replay_steps",
                      R"({"logits": [0], "steps": 2000, "params": {"n": 1000}})");
}

TEST_CASE("every limit is named when it is passed, and is in the docs", "[refusals]") {
  Trials trials;
  for (const auto part : {try_bodies, try_requests, try_total_state, try_options, try_replay}) {
    part(trials);
  }

  const std::string header = contents_of("protocol/include/tombola/limits.hpp");
  const std::string docs = contents_of("docs/reliability.md");
  std::set<std::string> declared;
  for (std::size_t at = 0; (at = header.find("_t max_", at)) != std::string::npos;) {
    at += 3;
    const std::string name = header.substr(at, header.find(' ', at) - at);
    CAPTURE(name);
    CHECK(docs.find('`' + name + '`') < docs.size());
    declared.insert(name);
  }
  CHECK(trials.tried == declared);
}

}  // namespace
}  // namespace tombola::testing
