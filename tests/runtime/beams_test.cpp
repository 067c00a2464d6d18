#include <cmath>
#include <map>

#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

const Tokens prompt{1, 2};

/// A host that keeps each beam's tokens as it would a KV cache, going by the events alone.
class BeamHost {
 public:
  BeamHost(const Toy& toy, Memory memory) : toy_(toy), memory_(memory) {}

  template <class Loop>
  std::vector<std::vector<Hypothesis>> search(Loop& loop, const std::vector<Params>& searches) {
    std::vector<SequenceId> firsts;
    for (const Params& params : searches) {
      firsts.push_back(open(loop, {params, prompt}));
      caches_[firsts.back()] = prompt;
    }
    while (!caches_.empty()) {
      std::vector<Row> rows;
      std::vector<const void*> pointers;
      for (const auto& [id, cache] : caches_) {
        rows.push_back({id, static_cast<std::int32_t>(rows.size())});
        pointers.push_back(toy_.logits(cache).data());
      }
      std::vector<Event> events;
      must(loop.sample({{.row_pointers = pointers, .memory = memory_}, rows}, events));
      follow(events);
    }
    std::vector<std::vector<Hypothesis>> results;
    results.reserve(firsts.size());
    for (const SequenceId id : firsts) results.push_back(results_.at(id));
    return results;
  }

 private:
  void follow(const std::vector<Event>& events) {
    for (const Event& event : events) {
      must(event.status);
      if (event.parent) caches_[event.sequence] = caches_.at(*event.parent);
      if (event.dropped || event.finish != Finish::none) caches_.erase(event.sequence);
      if (!event.hypotheses.empty()) results_[event.sequence] = event.hypotheses;
    }
    for (const Event& event : events) {
      if (event.token) caches_.at(event.sequence).push_back(*event.token);
    }
  }

  const Toy& toy_;
  Memory memory_;
  std::map<SequenceId, Tokens> caches_;
  std::map<SequenceId, std::vector<Hypothesis>> results_;
};

/// Every output, best first, in float64. It knows of temperature, the frequency penalty and one
/// stop token.
std::vector<Hypothesis> exhaustive(const Toy& toy, const Params& params) {
  std::vector<Hypothesis> finished;
  for (std::vector<Hypothesis> open_paths(1); !open_paths.empty();) {
    const Hypothesis path = open_paths.back();
    open_paths.pop_back();
    Tokens history = prompt;
    history.insert(history.end(), path.tokens.begin(), path.tokens.end());
    std::vector<double> scaled;
    double total = 0;
    for (Token token = 0; token < toy.size(); ++token) {
      const double penalty = params.frequency_penalty * std::ranges::count(path.tokens, token);
      scaled.push_back((toy.logits(history)[token] - penalty) / params.temperature);
      total += std::exp(scaled.back());
    }
    for (Token token = 0; token < toy.size(); ++token) {
      Hypothesis child = path;
      child.tokens.push_back(token);
      child.logprob += scaled[token] - std::log(total);
      child.score = child.logprob / std::pow(child.tokens.size(), params.length_penalty);
      const bool ends =
          token == params.stop_token_ids.at(0) || std::ssize(child.tokens) == params.max_tokens;
      (ends ? finished : open_paths).push_back(child);
    }
  }
  std::ranges::sort(finished, std::greater{}, &Hypothesis::score);
  return finished;
}

Params search_of(std::int32_t width, double length_penalty) {
  return {.temperature = 1.7,
          .frequency_penalty = 0.37,
          .max_tokens = 5,
          .stop_token_ids = {0},
          .n = width,
          .beam_width = width,
          .length_penalty = length_penalty};
}

std::vector<Tokens> tokens_of(const std::vector<Hypothesis>& hypotheses) {
  std::vector<Tokens> tokens;
  tokens.reserve(hypotheses.size());
  for (const Hypothesis& hypothesis : hypotheses) tokens.push_back(hypothesis.tokens);
  return tokens;
}

TEST_CASE("a wide beam search equals exhaustive search") {
  const Toy toy(3);
  const Params params = search_of(64, GENERATE(0.0, 1.0, 2.0));
  const std::vector<Hypothesis> expected = exhaustive(toy, params);
  const DeviceLoop rig(toy.vocabulary(), 2);
  const std::vector<Hypothesis> found =
      BeamHost(toy, GENERATE(Memory::host, Memory::device)).search(*rig.loop, {params}).front();
  REQUIRE(found.size() == 63);
  // Some scores tie, so the order is compared by score and each path is looked up.
  const std::vector<Tokens> paths = tokens_of(found);
  CHECK(std::ranges::is_permutation(paths, tokens_of(expected)));
  for (std::size_t i = 0; i < found.size(); ++i) {
    CHECK(found[i].score == Approx(expected[i].score).margin(1e-5));
    const auto same = std::ranges::find(expected, paths[i], &Hypothesis::tokens);
    REQUIRE(same != expected.end());
    CHECK(found[i].score == Approx(same->score).margin(1e-5));
    CHECK(found[i].finish == (found[i].tokens.back() == 0 ? Finish::stop : Finish::length));
  }
}

TEST_CASE("narrow searches score their paths rightly, and do not affect each other") {
  const Toy toy(6);
  const std::vector<Params> searches{search_of(2, 1), search_of(3, 2), search_of(5, 0.5)};
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  const auto together = BeamHost(toy, Memory::host).search(sampler, searches);
  for (std::size_t i = 0; i < searches.size(); ++i) {
    const auto alone = BeamHost(toy, Memory::host).search(sampler, {searches[i]}).front();
    CHECK(tokens_of(together[i]) == tokens_of(alone));
    CHECK(std::ssize(alone) == searches[i].n);
    const std::vector<Hypothesis> all = exhaustive(toy, searches[i]);
    for (const Hypothesis& found : together[i]) {
      const auto same = std::ranges::find(all, found.tokens, &Hypothesis::tokens);
      REQUIRE(same != all.end());
      CHECK(found.logprob == Approx(same->logprob).margin(1e-5));
    }
  }
}

TEST_CASE("at temperature 0 beams are ranked by untempered logprobs") {
  const Toy toy(6);
  Params cold = search_of(4, 1);
  cold.temperature = 0;
  Params untempered = cold;
  untempered.temperature = 1;
  const DeviceLoop rig(toy.vocabulary(), 2);
  const auto found =
      BeamHost(toy, GENERATE(Memory::host, Memory::device)).search(*rig.loop, {cold, untempered});
  REQUIRE(found[0].size() == 4);
  CHECK(tokens_of(found[0]) == tokens_of(found[1]));
  const std::vector<Hypothesis> all = exhaustive(toy, untempered);
  const auto best = std::ranges::find(all, found[0][0].tokens, &Hypothesis::tokens);
  REQUIRE(best != all.end());
  CHECK(found[0][0].logprob == Approx(best->logprob).margin(1e-5));
}

TEST_CASE("a stop string that many tokens hold gives the search that their ids give") {
  const Toy toy(40);
  Vocabulary vocabulary{.size = toy.size()};
  Params by_ids{.max_tokens = 6, .n = 2, .beam_width = 2, .length_penalty = 3};
  Params by_string = by_ids;
  by_string.stop = {"."};
  const Token spared = GENERATE(0, 1, 2, 3);
  for (Token token = 0; token < toy.size(); ++token) {
    const bool stops = token % 10 != spared;
    vocabulary.text.emplace_back(stops ? ". " : "a");
    if (stops) by_ids.stop_token_ids.push_back(token);
  }
  Sampler sampler = make_sampler(vocabulary, 0);
  const auto found = BeamHost(toy, Memory::host).search(sampler, {by_ids, by_string});
  REQUIRE(found[0].size() == 2);
  CHECK(tokens_of(found[1]) == tokens_of(found[0]));
}

TEST_CASE("early stopping ends a search once it has enough hypotheses") {
  Sampler sampler = make_sampler({.size = 3, .text = {"", "a", "b"}, .end_tokens = {0}}, 0);
  const std::vector<float> logits{std::log(0.35F), std::log(0.6F), std::log(0.05F)};
  const auto best = [&](bool early) {
    const Params params{
        .max_tokens = 6, .beam_width = 2, .length_penalty = 2, .early_stopping = early};
    const std::vector<SequenceId> ids = must(sampler.open({params})).sequences;
    const std::vector<Row> rows{{ids.at(0)}, {ids.at(1)}};
    std::vector<Event> events(1);
    while (events[0].finish == Finish::none)
      must(sampler.sample({logits_of(logits), rows}, events));
    CHECK(events.at(1).finish == events[0].finish);
    REQUIRE(events[0].hypotheses.size() == 1);
    return events[0].hypotheses[0].text;
  };
  CHECK(best(true) == "a");
  CHECK(best(false) == "aaaaaa");
}

TEST_CASE("a group is stepped whole, fails whole and closes whole") {
  Sampler sampler = make_sampler({.size = 2}, GENERATE(0, 1));
  const std::vector<SequenceId> ids = must(sampler.open({{.beam_width = 2}})).sequences;
  const std::vector<float> logits{0, 1, NAN, 0};
  std::vector<Row> rows{{ids[0]}};
  std::vector<Event> events;
  must(sampler.sample({logits_of(logits, 2), rows}, events));
  REQUIRE(events.size() == 2);
  CHECK((events[0].token == 1 && !events[0].parent));
  CHECK((events[1].token == 0 && events[1].parent == ids[0]));

  CHECK(sampler.post({logits_of(logits, 2), rows}).code == Code::invalid_argument);
  CHECK(sampler.commit(ids[0], 0).status().code == Code::invalid_argument);
  CHECK(sampler.fork(ids[0]).status().code == Code::invalid_argument);

  const Code ending = GENERATE(Code::bad_logits, Code::cancelled);
  rows.push_back({ids[1], ending == Code::bad_logits ? 1 : 0});
  if (ending == Code::cancelled) must(sampler.close(ids[0]));
  must(sampler.sample({logits_of(logits, 2), rows}, events));
  CHECK(events.at(0).finish == Finish::error);
  CHECK(events.at(1).status.code == ending);
}

TEST_CASE("a group's rows and its choice are one piece of work, which an actor takes whole") {
  const Toy toy(128'000);
  const auto executor = std::make_shared<ManualExecutor>();
  const auto loop = must(actors::StepLoop::create(executor, {.vocabulary = toy.vocabulary()}));
  std::vector<Row> rows;
  for (int group = 0; group < 3; ++group) {
    for (const SequenceId id : must(loop->open({{.beam_width = 4}})).sequences)
      rows.push_back({id});
  }
  must(loop->post({logits_of(toy.logits({})), rows}));
  CHECK(executor->waiting() == 1);

  // A group that is closed before any actor has begun it is not drawn at all.
  const bool closes = GENERATE(false, true);
  if (closes) must(loop->close(rows[0].sequence));
  CHECK(executor->run_all() == 3);
  std::vector<Event> events;
  loop->receive(events);
  REQUIRE(events.size() == rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    CHECK(events[i].sequence == rows[i].sequence);
    CHECK(events[i].status.code == (closes && i < 4 ? Code::cancelled : Code::ok));
  }
  CHECK(executor->observer().stats().draw.count == (closes ? 2 : 3));
}

TEST_CASE("what a beam search cannot do is refused") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  for (const Request& request :
       {Request{{.mirostat = 2, .beam_width = 2}},
        Request{{.adaptive_target = 0.5, .beam_width = 2}},
        Request{{.logprobs = 1, .beam_width = 2}}, Request{{.beam_width = 2}, {}, {1}}}) {
    CHECK(sampler.open(request).status().message.find("beam search") != std::string::npos);
  }
}

}  // namespace
}  // namespace tombola::testing
