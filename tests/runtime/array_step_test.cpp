// Array steps, on the CPU and on a fake device.

#include <numeric>

#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/mixed_steps.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using enum EntryStatus;
using Statuses = std::vector<EntryStatus>;
using Wide = std::vector<std::int64_t>;

const Request never_repeats{.params = {.temperature = 0, .presence_penalty = 2}};
const std::vector<float> falling{1.5, 1, 0.5, 0};

/// A loop with a fake device, or without any.
struct Engine {
  Engine(Memory place, actors::LoopOptions options) : size(options.vocabulary.size), memory(place) {
    if (place == Memory::device) {
      DeviceLoop rig(std::move(options), 1);
      device = rig.device;
      loop = std::move(rig.loop);
    } else {
      loop = must(actors::StepLoop::create(actors::make_executor({.workers = 1}), options));
    }
  }

  Result<Admission> try_open(Request request, std::int32_t slot) const {
    std::vector<Result<Admission>> admissions;
    must(loop->open_batch({&request, 1}, {&slot, 1}, admissions));
    return admissions.at(0);
  }
  SequenceId open(const Request& request, std::int32_t slot) const {
    return must(try_open(request, slot)).sequence;
  }

  /// Without an index, every entry reads the first row.
  ArrayResults step(ArrayData data, const std::vector<float>& logits) {
    if (data.index.empty()) data.index.resize(data.slots.size());
    const auto rows = static_cast<std::int32_t>(logits.size()) / size;
    const ArrayStep arrays = data.put(logits_of(logits, rows), size, memory);
    must(loop->step(arrays));
    return results_of(arrays, size, memory);
  }

  std::int32_t size;
  TestMemory memory;
  FakeDevice* device = nullptr;
  std::unique_ptr<actors::StepLoop> loop;
};

const actors::LoopOptions small{.vocabulary = {.size = 4}, .max_sequences = 4};

TEST_CASE("a device's array steps equal the CPU's, with joins, leaves, chains and trees") {
  constexpr std::int32_t slots = 24;
  const RowPool pool(GENERATE(100, 1003), DType::bf16, 1);
  const actors::LoopOptions options{
      .vocabulary = pool.vocabulary, .max_sequences = slots, .max_device_rows = 6 * slots};
  const Engine cpu(Memory::host, options);
  Engine device(Memory::device, options);
  MixedSteps steps(pool, *cpu.loop, *device.loop, pool.bytes.data(), device.memory, slots, 1);
  while (steps.tokens < 60'000) REQUIRE_THAT(steps.run_ahead(), Catch::Matchers::Equals(""));
  CHECK(steps.accepted_drafts > 5000);
  for (const EntryStatus status :
       {skipped, ended, no_sequence, bad_index, bad_draft, bad_parent, bad_logits, no_candidate}) {
    CHECK(steps.statuses[status] > 0);
  }
}

TEST_CASE("trees give the tokens of plain decoding") {
  const Toy toy(300);
  std::vector<Request> requests = mixed_requests(36, 20);
  std::erase_if(requests, [](const Request& request) { return request.processor != nullptr; });
  const std::vector<Tokens> expected = decode_alone(toy, requests);
  Engine engine(GENERATE(Memory::host, Memory::device), {.vocabulary = toy.vocabulary()});
  const std::vector<std::int32_t> parents{-1, -1, 0, 1, 1, 4};
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const SequenceId id = engine.open(requests[i], 5);
    Tokens output;
    while (output.size() < expected[i].size()) {
      const auto right = [&](std::size_t ahead) -> std::int64_t {
        return output.size() + ahead < expected[i].size() ? expected[i][output.size() + ahead] : 0;
      };
      // The second branch is right, and within it the second again.
      const Wide drafts{right(0) ^ 1, right(0), right(1), right(1) ^ 1, right(1), right(2)};
      std::vector<Tokens> histories{requests[i].prompt};
      histories[0].insert(histories[0].end(), output.begin(), output.end());
      for (std::size_t node = 0; node < drafts.size(); ++node) {
        histories.push_back(Tokens(histories[parents[node] + 1]));
        histories.back().push_back(static_cast<Token>(drafts[node]));
      }
      std::vector<float> logits;
      for (const Tokens& history : histories) {
        logits.insert(logits.end(), toy.logits(history).begin(), toy.logits(history).end());
      }
      const ArrayResults got = engine.step(
          {.slots = {5}, .draft_width = 6, .drafts = drafts, .parents = parents}, logits);
      const auto count = std::min<std::ptrdiff_t>(4, std::ssize(expected[i]) - std::ssize(output));
      REQUIRE(got.counts[0] == count);
      CHECK(std::equal(got.path.begin(), got.path.begin() + count, std::array{0, 2, 5, 6}.begin()));
      output.insert(output.end(), got.tokens.begin(), got.tokens.begin() + count);
    }
    CHECK(output == expected[i]);
    must(engine.loop->close(id));
  }
}

TEST_CASE("draft logits serve as their softmax does") {
  Engine engine(GENERATE(Memory::host, Memory::device), small);
  const std::vector<float> target{0, 1, 2, 0, 0, 0, 0, 0};
  const std::vector<float> probabilities{0.5, 0.25, 0.25, 0};
  const std::vector<float> logits{std::log(2.F) + 9, 9, 9, -INFINITY};
  const ArrayData data{.slots = {0}, .draft_width = 1, .drafts = {0}};
  std::int32_t accepted = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const auto verify = [&](const float* as_probabilities, const float* as_logits) {
      const SequenceId id = engine.open({.params = {.seed = seed}}, 0);
      ArrayStep step = data.put(logits_of(target, 2), 4, engine.memory);
      step.draft_probabilities = as_probabilities;
      step.draft_logits = as_logits;
      must(engine.loop->step(step));
      must(engine.loop->close(id));
      return results_of(step, 4, engine.memory);
    };
    const ArrayResults results = verify(nullptr, logits.data());
    CHECK(results.tokens == verify(probabilities.data(), nullptr).tokens);
    accepted += results.counts[0] - 1;
  }
  CHECK(std::abs(accepted - 33) < 20);  // p / q is 0.165.
}

TEST_CASE("a bad entry says why, and leaves its sequence and the others as they were") {
  Engine engine(GENERATE(Memory::host, Memory::device), small);
  for (const std::int32_t slot : {0, 1, 2}) engine.open(never_repeats, slot);
  const std::vector<float> logits{1.5, 1, 0.5, 0, 1.5, 1, 0.5, 0};
  ArrayResults got = engine.step(
      {.slots = {-1, 3, 4, 0, 1, 2}, .index = {0, 0, 0, 2, 0, 0}, .skip = {0, 0, 0, 0, 1, 0}},
      logits);
  CHECK(got.status == Statuses{skipped, no_sequence, no_sequence, bad_index, skipped, ok});
  CHECK(got.tokens == Wide{-1, -1, -1, -1, -1, 0});
  got = engine.step({.slots = {0, 1, 2},
                     .index = {0, 0, 1},
                     .draft_width = 1,
                     .drafts = {4, 0, 1},
                     .parents = {-1, 0, -1}},
                    logits);
  CHECK(got.status == Statuses{bad_draft, bad_parent, bad_index});
  CHECK(engine.step({.slots = {0, 1, 2}}, logits).tokens == Wide{0, 0, 1});
}

TEST_CASE("a NaN or a slot named twice fails that sequence alone") {
  Engine engine(GENERATE(Memory::host, Memory::device), small);
  const SequenceId spoilt = engine.open(never_repeats, 0);
  const SequenceId twice = engine.open(never_repeats, 1);
  engine.open(never_repeats, 2);
  const std::vector<float> logits{1.5, 1, 0.5, 0, 0, NAN, 0, 0};
  ArrayResults got = engine.step({.slots = {0, 1, 1, 2}, .index = {1, 0, 0, 0}}, logits);
  CHECK((got.status[0] == bad_logits && got.status[2] == repeated && got.status[3] == ok));
  got = engine.step({.slots = {0, 1, 2}}, logits);
  CHECK(got.status == Statuses{bad_logits, repeated, ok});
  CHECK(got.tokens == Wide{-1, -1, 1});
  CHECK(engine.loop->snapshot(twice).status().message.starts_with("slots:"));
  must(engine.loop->roll_back(spoilt, 0));
  CHECK(engine.step({.slots = {0}}, logits).tokens == Wide{0});
}

TEST_CASE("in transformers' dialect, a bad word may begin at the prompt's first token") {
  Engine engine(GENERATE(Memory::host, Memory::device), small);
  const Params params{
      .temperature = 0, .bad_words_ids = {{3, 0}}, .dialect = Dialect::transformers};
  engine.open({.params = params, .prompt = {3}}, 0);
  CHECK(engine.step({.slots = {0}}, falling).tokens == Wide{1});
}

TEST_CASE("a narrow mask bans the tokens past its end") {
  Engine engine(GENERATE(Memory::host, Memory::device), {.vocabulary = {.size = 100}});
  engine.open({.params = {.temperature = 0}}, 0);
  std::vector<float> rising(100);
  std::iota(rising.begin(), rising.end(), 0);
  CHECK(engine.step({.slots = {0}, .mask = {-1, 0x7F}, .mask_words = 2}, rising).tokens ==
        Wide{38});
}

TEST_CASE("a steady step sends the device nothing, and never waits for it") {
  Engine engine(Memory::device, small);
  const SequenceId id = engine.open({.params = {.mirostat = 2, .dry_multiplier = 1}}, 0);
  const std::size_t sent = engine.device->words_sent;
  for (int step = 0; step < 9000; ++step) engine.step({.slots = {0}}, falling);
  CHECK(engine.device->words_sent == sent);
  CHECK(engine.device->waits == 0);
  const SequenceId copy = must(engine.loop->restore(must(engine.loop->snapshot(id)), {})).sequence;
  must(engine.loop->place(copy, 1));
  for (int step = 0; step < 20; ++step) {
    const Wide tokens = engine.step({.slots = {0, 1}}, falling).tokens;
    CHECK(tokens[0] == tokens[1]);
  }
}

TEST_CASE("slots are the host's to give, and posted sequences keep out of the way") {
  Engine engine(Memory::device, small);
  const Step on_device{.logits = {.memory = Memory::device}};
  const SequenceId posted = open(*engine.loop, never_repeats);
  CHECK(draw(*engine.loop, {posted}, falling, on_device).token == 0);
  CHECK(engine.step({.slots = {0, 1, 2, 3, 3}}, falling).status == Statuses(5, no_sequence));
  CHECK(draw(*engine.loop, {posted}, falling, on_device).token == 1);

  Request pair = never_repeats;
  pair.params.n = 2;
  const SequenceId first = engine.open(pair, 2);
  CHECK(engine.step({.slots = {2, 3}}, falling).tokens == Wide{0, 0});
  CHECK(draw(*engine.loop, {posted}, falling, on_device).token == 2);
  CHECK(draw(*engine.loop, {first}, falling).status.message.starts_with("sequence: it has a slot"));
  CHECK(engine.try_open({}, 3).status().message.starts_with("slot: 3 holds"));
  CHECK(engine.try_open({}, 4).status().message.starts_with("slot: 4 is not"));
  CHECK(engine.try_open({.params = {.logprobs = -1}}, 0).status().message.starts_with("logprobs"));
  CHECK(engine.try_open({.params = {.beam_width = 2}}, 0).status().message.starts_with("beam"));

  must(engine.loop->place(first, 0));
  const ArrayResults got = engine.step({.slots = {0, 2, 3}}, falling);
  CHECK(got.tokens == Wide{1, -1, 1});
  CHECK(got.status[1] == no_sequence);
}

TEST_CASE("histories share the device's pages, and one that finds no room harms no other") {
  actors::LoopOptions options = small;
  options.max_device_tokens = 4096;  // And a page for each slot, which makes five.
  Engine engine(Memory::device, options);
  const auto windowed = [](std::size_t length) {
    return Request{.params = {.presence_penalty = 1, .repeat_last_n = 8}, .prompt = Tokens(length)};
  };
  const SequenceId large = engine.open(windowed(3 * 4096 - 100), 0);
  engine.open(windowed(4096 - 66), 1);
  engine.open({.params = {.repetition_penalty = 2}, .prompt = Tokens(100'000)}, 2);
  const SequenceId late = engine.open(windowed(10), 3);
  CHECK(engine.device->taken_pages() == 5);
  const ArrayData all{.slots = {0, 1, 2, 3}};
  for (int step = 0; step < 2; ++step) {
    CHECK(engine.step(all, falling).status == Statuses{ok, ok, ok, no_room});
  }
  CHECK(engine.step(all, falling).status == Statuses{ok, no_room, ok, no_room});
  must(engine.loop->close(large));
  engine.step(all, falling);
  must(engine.loop->roll_back(late, 0));
  CHECK(engine.step(all, falling).status == Statuses{no_sequence, ok, ok, ok});
  CHECK(engine.device->taken_pages() == 4);

  const SequenceId posted = open(*engine.loop, windowed(9000));
  const Step on_device{.logits = {.memory = Memory::device}};
  CHECK(draw(*engine.loop, {posted}, falling, on_device).status.code == Code::busy);
  CHECK(draw(*engine.loop, {posted}, falling).status.ok());
}

TEST_CASE("a CUDA error fails the placed sequences, and no others") {
  Engine engine(Memory::device, small);
  const SequenceId placed = engine.open(never_repeats, 0);
  const SequenceId other = open(*engine.loop, never_repeats);
  engine.device->next_launch = {Code::device_error, "lost"};
  CHECK_THROWS_WITH(engine.step({.slots = {0}}, falling), "device_error: lost");
  CHECK(engine.step({.slots = {0}}, falling).status == Statuses{failed});
  CHECK(engine.loop->roll_back(placed, 0).message == "lost");
  CHECK(draw(*engine.loop, {other}, falling).token == 0);
}

TEST_CASE("a malformed array step is refused by name") {
  Engine engine(Memory::host, small);
  const std::vector<float> logits(8);
  const ArrayData data{.slots = {0}, .draft_width = 1, .drafts = {0}};
  const auto refuses = [&](const char* field, const std::function<void(ArrayStep&)>& spoil) {
    ArrayStep step = data.put(logits_of(logits, 2), 4, engine.memory);
    spoil(step);
    CHECK_THAT(engine.loop->step(step).message, Catch::Matchers::StartsWith(field));
  };
  refuses("size:", [](ArrayStep& step) { step.size = -1; });
  refuses("slots:", [](ArrayStep& step) { step.slots = {}; });
  refuses("slots:", [](ArrayStep& step) { step.slots.memory = Memory::device; });
  refuses("drafts:", [](ArrayStep& step) { step.draft_width = 0; });
  refuses("draft_width is past", [](ArrayStep& step) { step.draft_width = 65; });
  refuses("logits.rows:", [](ArrayStep& step) { step.logits.rows = 1; });
  refuses("logits.memory:", [](ArrayStep& step) { step.logits.memory = Memory::device; });
  refuses("top_width:", [](ArrayStep& step) { step.top_width = 2; });
  refuses("counts: is written", [](ArrayStep& step) { step.counts = step.path; });
  refuses("draft_logits: rejection", [&](ArrayStep& step) {
    step.draft_logits = logits.data();
    step.parents = step.slots;
  });
}

}  // namespace
}  // namespace tombola::testing
