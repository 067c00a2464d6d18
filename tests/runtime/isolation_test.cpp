// One request's work neither lands on the caller's thread nor outlives the request. These tests
// count work, and time nothing.

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "actors/step/event_buffer.hpp"
#include "protocol/request_checks.hpp"
#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

struct ManualLoop {
  explicit ManualLoop(const Vocabulary& vocabulary, std::int32_t max_sequences = 256)
      : loop(must(actors::StepLoop::create(executor, {vocabulary, max_sequences}))) {}

  Stats stats() const { return executor->observer().stats(); }

  std::shared_ptr<ManualExecutor> executor = std::make_shared<ManualExecutor>();
  std::unique_ptr<actors::StepLoop> loop;
};

/// Counts its forks, and calls a function before its first mask.
class Counting final : public Processor {
 public:
  explicit Counting(int& forks, std::function<void()> on_first_mask = {})
      : forks_(forks), on_first_mask_(std::move(on_first_mask)) {}

  void accept(Token /*token*/) override {}
  void fill_mask(std::span<std::int32_t> /*mask*/) override {
    if (on_first_mask_) std::exchange(on_first_mask_, {})();
  }
  std::unique_ptr<Processor> fork() const override {
    ++forks_;
    return std::make_unique<Counting>(forks_);
  }

 private:
  int& forks_;
  std::function<void()> on_first_mask_;
};

TEST_CASE("a request whose samples are all closed is never read, here or by an actor") {
  const ManualLoop rig({.size = 100});
  const Request request{.params = {.repetition_penalty = 1.1, .n = 128}, .prompt = Tokens(5000)};
  const bool backwards = GENERATE(false, true);
  for (int round = 0; round < 600; ++round) {
    std::vector<SequenceId> ids = must(rig.loop->open(request)).sequences;
    if (backwards) std::ranges::reverse(ids);
    for (const SequenceId id : ids) must(rig.loop->close(id));
  }
  CHECK(rig.executor->waiting() <= 1 + 256 + 16 + 1);  // One `Admit`, and the most disposals.
  rig.executor->run_all();
  CHECK(rig.loop->ready(open(*rig.loop, {})));
  CHECK(rig.stats().admission.count == 1);
}

TEST_CASE("only the samples that are still open are forked, and they keep their tokens") {
  const Toy toy;
  const ManualLoop rig(toy.vocabulary());
  const Params params{.seed = 3, .temperature = 5, .n = 8};
  int forks = 0;
  const std::vector<SequenceId> ids =
      must(rig.loop->open({.params = params, .processor = std::make_shared<Counting>(forks)}))
          .sequences;
  forks = 0;  // `open` has tried whether the processor can fork.
  for (const std::size_t closed : {0, 1, 2, 3, 4, 6}) must(rig.loop->close(ids[closed]));
  rig.executor->run_all();
  CHECK(forks == 2);

  Sampler whole = make_sampler(toy.vocabulary(), 0);
  const std::vector<SequenceId> all = must(whole.open({params})).sequences;
  for (const std::size_t sample : {5, 7}) {
    CHECK(draw(*rig.loop, {ids[sample]}, toy.logits({})).token ==
          draw(whole, {all[sample]}, toy.logits({})).token);
  }
}

TEST_CASE("closing stops an admission that has begun") {
  const ManualLoop rig({.size = 100});
  int forks = 0;
  std::vector<SequenceId> ids;
  const auto close_all = [&] {
    for (const SequenceId id : ids) must(rig.loop->close(id));
  };
  ids = must(rig.loop->open(
                 {.params = {.n = 64}, .processor = std::make_shared<Counting>(forks, close_all)}))
            .sequences;
  forks = 0;
  rig.executor->run_all();
  CHECK(rig.loop->ready(open(*rig.loop, {})));
  CHECK(rig.stats().admission.count == 2);
  CHECK(forks == 0);
}

TEST_CASE("post and receive leave a heavy row or beam group to the samplers") {
  const Toy toy(150'000);
  const ManualLoop rig(toy.vocabulary());
  const Tokens draft(4);
  const std::vector<const void*> pointers(draft.size() + 1, toy.logits({}).data());
  std::vector<Row> rows = open_rows(*rig.loop, GENERATE(0, 1), {.params = {.top_k = 40}});
  const std::size_t light = rows.size();
  const Params heavy =
      GENERATE(Params{.beam_width = 64}, Params{.logprobs = -1}, Params{.top_p = 0.9});
  rows.push_back({open(*rig.loop, {.params = heavy})});
  if (heavy.top_p < 1) rows.back().draft = draft;

  must(rig.loop->post({{.row_pointers = pointers}, rows}));
  std::vector<Event> events;
  rig.loop->receive(events);
  CHECK(events.size() == light);
  rig.loop->receive(events);
  CHECK(events.empty());
  CHECK(rig.stats().draw.count == light);

  CHECK(rig.executor->run_all() == 1);
  rig.loop->receive(events);
  REQUIRE_FALSE(events.empty());
  CHECK(events.front().sequence == rows.back().sequence);
  CHECK(events.front().token);
}

TEST_CASE("closing a posted batch looks at each unread event once") {
  constexpr std::int32_t count = 2000;
  actors::EventBuffer outbox;
  outbox.make_room(2 * count);
  const actors::Receipt receipt{.events = 2};
  for (std::int32_t id = 1; id <= count; ++id) {
    std::vector<Event> row{{.token = 1, .last = false}, {.token = 2}};
    outbox.promise(receipt);
    outbox.deliver(receipt, SequenceId(id), row);
  }
  for (std::int32_t id = 1; id <= count; id += 2) outbox.note_close();

  std::int32_t looks = 0;
  std::vector<Event> events;
  outbox.take_posted(events, [&](SequenceId id) {
    ++looks;
    return static_cast<std::uint64_t>(id) % 2 == 0;
  });
  CHECK(looks == 2 * count);
  CHECK(events.size() == count + count / 2);
  CHECK(std::ranges::count(events, Finish::error, &Event::finish) == count / 2);
}

TEST_CASE("a sampler puts its plans off while a draw is waiting") {
  // Only token 0 is allowed at first. The plan that releases all the others is a costly one.
  constexpr std::int32_t size = 5000;
  Params params{.temperature = 0, .min_tokens = 1, .stop_token_ids = Tokens(size - 1)};
  std::iota(params.stop_token_ids.begin(), params.stop_token_ids.end(), 1);
  const ManualLoop rig({.size = size});
  const std::vector<Row> rows = open_rows(*rig.loop, 8, {params});
  rig.executor->run_all();
  const std::vector<float> logits(size);
  std::vector<Event> events;
  must(rig.loop->sample({logits_of(logits), rows}, events));

  rig.executor->draws_waiting = GENERATE(false, true);
  rig.executor->run_one();
  const auto is_ready = [&](const Row& row) { return rig.loop->ready(row.sequence); };
  CHECK(std::ranges::count_if(rows, is_ready) == (rig.executor->draws_waiting ? 1 : 8));
  rig.executor->run_all();
  CHECK(std::ranges::all_of(rows, is_ready));
}

TEST_CASE("generated tokens count towards the limit on all state") {
  const Vocabulary vocabulary{.size = 8};
  const auto loop =
      must(actors::StepLoop::create(actors::make_executor({.workers = 0}), {vocabulary}));
  const Row growing{open(*loop, {})};
  const Row small{open(*loop, {})};
  const SequenceId bystander = open(*loop, {.prompt = Tokens(100'000)});
  // Requests that were never admitted stand for the rest of the 16 GiB.
  for (std::size_t count = 1 << 20; count > 0; count /= 2) {
    while (loop->reserve({}, count).ok()) continue;
  }

  const std::vector<float> logits(vocabulary.size);
  const bool commits = GENERATE(false, true);
  const auto grow = [&] {
    return commits ? loop->commit(growing.sequence, 1).status()
                   : draw(*loop, growing, logits).status;
  };
  const std::int64_t room = state_bytes(Request{}, vocabulary.size);
  std::int64_t tokens = 0;
  while (tokens < room && grow().ok()) ++tokens;
  CHECK(tokens < room);
  CHECK(grow().code == Code::busy);
  CHECK(grow().message.find("max_state_bytes") != std::string::npos);
  CHECK(draw(*loop, small, logits).token);

  must(loop->close(bystander));
  CHECK(grow().ok());
}

TEST_CASE("a closed beam gives up its device slot while the rest of its group is late") {
  const auto executor = std::make_shared<ManualExecutor>();
  const auto make_device = [](const kernels::DeviceOptions& options) {
    return Result<std::unique_ptr<kernels::DeviceBackend>>(std::make_unique<FakeDevice>(options));
  };
  const auto loop = must(actors::StepLoop::create(executor, {.vocabulary = {.size = 8},
                                                             .max_sequences = 3,
                                                             .cuda_device = 0,
                                                             .make_device = make_device}));
  int forks = 0;
  const std::vector<SequenceId> beams =
      must(
          loop->open({.params = {.beam_width = 2}, .processor = std::make_shared<Counting>(forks)}))
          .sequences;
  const std::vector<Row> rows{{beams[0]}, {beams[1]}};
  const std::vector<float> values(8);
  const Logits logits = logits_of(values, 1, Memory::device);
  std::vector<Event> events;
  for (int step = 0; step < 2; ++step) must(loop->sample({logits, rows}, events));

  // The processor of one beam answers, and that of the other stalls.
  const auto is_ready = [&](SequenceId beam) { return loop->ready(beam); };
  while (std::ranges::none_of(beams, is_ready)) executor->run_one();
  REQUIRE_FALSE(std::ranges::all_of(beams, is_ready));
  const SequenceId launched = *std::ranges::find_if(beams, is_ready);
  must(loop->post({logits, rows}));
  must(loop->close(launched));

  const std::vector<Row> others = open_rows(*loop, 2, {});
  must(loop->post({logits, others}));
  for (const Event& event : receive_rows(*loop, 2)) CHECK(event.token);
  executor->run_all();
  for (const Event& event : receive_rows(*loop, 2)) CHECK(event.status.code == Code::cancelled);
}

}  // namespace
}  // namespace tombola::testing
