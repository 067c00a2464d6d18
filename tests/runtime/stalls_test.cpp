// Processors that stall, at each place where they are called, hold up their own rows alone.

#include <condition_variable>
#include <mutex>
#include <thread>

#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

enum class Call : std::uint8_t { first_mask, accept, second_accept, fork, destructor };

class Gate {
 public:
  /// The test's own thread must never come here, and is let through so that the test can say so.
  void pass() {
    std::unique_lock lock(mutex_);
    if (std::this_thread::get_id() == host_) {
      host_came_ = host_came_ || !open_;
      return;
    }
    ++waiting_;
    changed_.notify_all();
    changed_.wait_for(lock, std::chrono::minutes(2), [&] { return open_; });
  }

  bool holds(int count) {
    const std::lock_guard lock(mutex_);
    return waiting_ == count || host_came_;
  }

  /// Returns whether it has held up only other threads.
  bool open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    changed_.notify_all();
    return !host_came_;
  }

 private:
  std::thread::id host_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::condition_variable changed_;
  int waiting_ = 0;
  bool open_ = false;
  bool host_came_ = false;
};

/// Allows every token, and stops at the gate in one call.
class Staller final : public Processor {
 public:
  Staller(Gate& gate, Call call) : gate_(gate), call_(call) {}
  Staller(const Staller&) = default;
  Staller& operator=(const Staller&) = delete;
  ~Staller() override { stall_in(Call::destructor); }

  void accept(Token /*token*/) override {
    stall_in(++accepted_ == 1 ? Call::accept : Call::second_accept);
  }
  void fill_mask(std::span<std::int32_t> /*mask*/) override {
    if (!std::exchange(has_masked_, true)) stall_in(Call::first_mask);
  }
  std::unique_ptr<Processor> fork() const override {
    if (has_masked_) stall_in(Call::fork);  // `open` tries a fork before that.
    return std::make_unique<Staller>(*this);
  }
  bool can_roll_back() const override { return true; }
  void roll_back(std::int32_t count) override { accepted_ -= count; }

 private:
  void stall_in(Call call) const {
    if (call == call_) gate_.pass();
  }

  Gate& gate_;
  Call call_;
  std::int32_t accepted_ = 0;
  bool has_masked_ = false;
};

/// Lets the loop move its rows on until the condition holds, and returns how many ended.
template <class Condition>
std::size_t receive_until(actors::StepLoop& loop, Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::size_t rows = 0;
  for (std::vector<Event> events; !condition();) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    loop.receive(events, std::chrono::milliseconds(1));
    rows += std::ranges::count(events, true, &Event::last);
  }
  return rows;
}

const std::vector<float> zero_wins{1, 0, 1, 0, 1, 0};

Request stalling(Gate& gate, Call call, Params params = {.temperature = 0}) {
  return {.params = std::move(params), .processor = std::make_shared<Staller>(gate, call)};
}

TEST_CASE("more stalled processors than there are threads hold up no other request") {
  constexpr int stalls = 12;
  const Call call =
      GENERATE(Call::first_mask, Call::accept, Call::second_accept, Call::fork, Call::destructor);
  const Memory memory = GENERATE(Memory::host, Memory::device);
  CAPTURE(call, memory);
  const Toy toy(300);
  std::vector<float> logits(3 * static_cast<std::size_t>(toy.size()));
  const Tokens draft{0, 0};
  Gate gate;
  const DeviceLoop rig(toy.vocabulary(), 1);
  actors::StepLoop& loop = *rig.loop;

  std::vector<Row> rows(stalls);
  for (Row& row : rows) {
    const Params search{.beam_width = 2};
    row.sequence =
        open(loop, call == Call::fork ? stalling(gate, call, search) : stalling(gate, call));
    if (call == Call::second_accept) row.draft = draft;
    if (call != Call::first_mask) receive_until(loop, [&] { return loop.ready(row.sequence); });
  }
  const Step step{logits_of(logits, 3, memory), rows};
  if (call == Call::accept) {
    must(loop.post(step));
    receive_rows(loop, stalls);
  }
  if (call == Call::destructor) {
    for (const Row& row : rows) must(loop.close(row.sequence));
  } else {
    must(loop.post(step));
  }
  CHECK(receive_until(loop, [&] { return gate.holds(stalls); }) == 0);

  // The actors must admit these by themselves, since nothing here takes their work back.
  const std::vector<Request> others = mixed_requests(24, 6);
  REQUIRE(
      std::ranges::any_of(others, [](const Request& other) { return other.processor != nullptr; }));
  for (const Request& other : mixed_requests(24, 6)) {
    const SequenceId id = open(loop, other);
    CHECK(receive_until(loop, [&] { return loop.ready(id); }) == 0);
    must(loop.close(id));
  }
  CHECK(decode(loop, toy, others, {.posted = true, .memory = memory}) ==
        decode_alone(toy, mixed_requests(24, 6)));

  CHECK(gate.open());
  if (call == Call::destructor) return;
  const std::vector<Event> events = receive_rows(loop, call == Call::fork ? 2 * stalls : stalls);
  for (const Event& event : events) CHECK(event.token);
  if (call == Call::second_accept) CHECK(events.size() == 3 * rows.size());
}

TEST_CASE("a step that cannot be put off waits for a processor only until its timeout") {
  const bool in_draft = GENERATE(false, true);
  Gate gate;
  const DeviceLoop rig({.size = 2}, 1, 4, kernels::Isa::scalar, std::chrono::milliseconds(5));
  actors::StepLoop& loop = *rig.loop;
  const Tokens draft(in_draft ? 1 : 0);
  const std::vector<Row> rows{
      {open(loop, {.params = {.temperature = 0, .logit_bias = {{1, 5}}}})},
      {open(loop, stalling(gate, in_draft ? Call::accept : Call::first_mask)), 0, nullptr, draft}};
  if (in_draft) receive_until(loop, [&] { return loop.ready(rows[1].sequence); });
  Tokens tokens(2 + draft.size(), -1);
  const Step step{.logits = logits_of(zero_wins, 3, Memory::device),
                  .rows = rows,
                  .device_tokens = tokens.data()};
  must(loop.post(step));
  CHECK(tokens.front() == 1);
  CHECK(tokens.back() == 0);
  std::vector<Event> events = receive_rows(loop, 2);
  CHECK(events.at(0).sequence == rows[1].sequence);
  CHECK(events.at(0).status.code == Code::busy);
  CHECK(events.at(0).status.message.starts_with("processor"));
  CHECK(events.at(1).token == 1);

  CHECK(gate.open());
  receive_until(loop, [&] { return loop.ready(rows[1].sequence); });
  must(loop.post(step));
  events = receive_rows(loop, 2);
  CHECK(events.size() == tokens.size());
  CHECK(events.back().token == 0);
}

TEST_CASE("post gives up on a sequence whose earlier row waits for its processor") {
  const Memory memory = GENERATE(Memory::host, Memory::device);
  const std::int32_t width = GENERATE(1, 2);
  Gate gate;
  const DeviceLoop rig({.size = 2}, 1, 4, kernels::Isa::scalar, std::chrono::milliseconds(5));
  const Row row{open(*rig.loop, stalling(gate, Call::first_mask, {.beam_width = width}))};
  const Step step{logits_of(zero_wins, 3, memory), {&row, 1}};
  must(rig.loop->post(step));
  CHECK(rig.loop->post(step).code == Code::busy);
  CHECK(gate.open());
  CHECK(receive_rows(*rig.loop, width).at(0).token);
}

TEST_CASE("a device row that is closed while it waits for its processor ends at once") {
  Gate gate;
  const DeviceLoop rig({.size = 2}, 1);
  const Row row{open(*rig.loop, stalling(gate, Call::first_mask))};
  must(rig.loop->post({logits_of(zero_wins, 3, Memory::device), {&row, 1}}));
  receive_until(*rig.loop, [&] { return gate.holds(1); });
  must(rig.loop->close(row.sequence));
  CHECK(receive_rows(*rig.loop, 1).at(0).status.code == Code::cancelled);
  CHECK(rig.device->launches == 0);
  CHECK(gate.open());
}

TEST_CASE("on a device, a processor does not hear of a draft that its mask forbids") {
  class OnlyZero final : public Processor {
    void accept(Token token) override {
      if (token != 0) throw std::logic_error("no parse");
    }
    void fill_mask(std::span<std::int32_t> mask) override { mask[0] = 1; }
    bool can_roll_back() const override { return true; }
  };
  const DeviceLoop rig({.size = 2}, GENERATE(0, 1));
  const Tokens draft{0, 1};
  const Row row{open(*rig.loop, {.processor = std::make_shared<OnlyZero>()}), 0, nullptr, draft};
  CHECK(draw(*rig.loop, row, zero_wins, {.logits = {.memory = Memory::device}}).token == 0);
}

}  // namespace
}  // namespace tombola::testing
