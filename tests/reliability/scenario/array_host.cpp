// A host that keeps its sequences in slots, and takes array steps on the CPU and on the device.

#include <algorithm>
#include <cmath>
#include <optional>

#include "tests/reliability/scenario/setting.hpp"

namespace tombola::testing {
namespace {

/// A placed sequence as its host knows it.
struct Placed {
  const std::vector<Event>& alone() const { return order->kind->alone[sample]; }
  bool has_ended() const { return drawn == alone().size(); }

  std::uint64_t state() const {
    std::uint64_t state = order->kind->prompt_state;
    for (std::size_t at = 0; at < drawn; ++at) state = mix(state, *alone()[at].token);
    return state;
  }

  SequenceId id{};
  std::shared_ptr<Order> order;
  std::size_t sample = 0;
  std::size_t drawn = 0;
  EntryStatus failure = EntryStatus::ok;
};

class ArrayHost {
 public:
  ArrayHost(World& world, std::uint64_t seed)
      : random_(seed),
        setting_(world, random_),
        slots_(random_.pick({1, 4, 8, 16})),
        loop_(setting_.make_loop(static_cast<std::int32_t>(slots_.size()), random_)) {}

  void run() {
    for (std::int32_t turns = random_.below(150); turns > 0; --turns) {
      switch (random_.below(8)) {
        case 0:
        case 1: open(); break;
        case 2: close_some(); break;
        case 3: change(); break;
        default: step();
      }
    }
    setting_.callbacks.check_shutdown(setting_.world.simulated(), [&] { loop_.reset(); });
  }

 private:
  static constexpr std::int32_t width = 4;

  bool is_free(std::size_t first, std::size_t count) const {
    return first + count <= slots_.size() &&
           std::ranges::none_of(std::span(slots_).subspan(first, count),
                                &std::optional<Placed>::has_value);
  }

  bool succeeded(const Status& status) {
    require(status.ok() || setting_.explains_refusal(nullptr, status), "a refusal has a cause",
            status);
    return status.ok();
  }

  void open() {
    const auto order = setting_.pick_order(random_, static_cast<std::int32_t>(slots_.size()));
    const std::int32_t slot = random_.below(slots_.size());
    const std::size_t count = order->kind->alone.size();
    Request request = setting_.request_for(*order);
    std::vector<Result<Admission>> admissions;
    if (!succeeded(in_library([&] {
          return loop_->open_batch({&request, 1}, {&slot, 1}, admissions);
        }))) {
      return;
    }
    const Result<Admission>& admission = admissions.at(0);
    if (order->fault || order->kind->beams() || !is_free(slot, count)) {
      return require(!admission.ok(), "a request that can have no slot is refused");
    }
    if (!succeeded(admission.status())) return;
    for (std::size_t i = 0; i < count; ++i) slots_[slot + i] = {admission->sequences[i], order, i};
  }

  void close(std::span<const std::size_t> leaving) {
    std::vector<SequenceId> ids;
    for (const std::size_t slot : leaving) ids.push_back(std::exchange(slots_[slot], {})->id);
    const Status status = in_library([&] { return loop_->close_batch(ids); });
    require(status.ok(), "close always succeeds", status);
  }

  void close_some() {
    std::vector<std::size_t> leaving;
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      if (!slots_[slot]) continue;
      const bool over = slots_[slot]->has_ended() || slots_[slot]->failure != EntryStatus::ok;
      if (random_.one_in(over ? 2 : 10)) leaving.push_back(slot);
    }
    close(leaving);
  }

  /// After a call that ran out of memory, the sequence may or may not have changed.
  void change() {
    const auto slot = static_cast<std::size_t>(random_.below(slots_.size()));
    if (!slots_[slot] || slots_[slot]->failure == EntryStatus::failed) return;
    Placed& placed = *slots_[slot];
    const std::int32_t other = random_.below(slots_.size());
    if (placed.failure == EntryStatus::ok && is_free(other, 1)) {
      if (!succeeded(in_library([&] { return loop_->place(placed.id, other); }))) {
        return close({&slot, 1});
      }
      return slots_[slot].swap(slots_[other]);
    }
    const std::int32_t count = placed.alone()[0].steering ? 0 : random_.below(placed.drawn + 1);
    if (!succeeded(in_library([&] { return loop_->roll_back(placed.id, count); }))) {
      return close({&slot, 1});
    }
    note(Seen::roll_back);
    placed.drawn -= count;
    placed.failure = EntryStatus::ok;
  }

  struct Arrays {
    std::vector<std::int32_t> slots;
    Tokens drafts;
    std::vector<float> logits;
    std::vector<std::size_t> due;  ///< For each entry, its tokens; 0 if its first row has a NaN.
  };

  void add_entry(const std::optional<Placed>& placed, std::int32_t nodes, Arrays& arrays) {
    std::uint64_t state = placed ? placed->state() : 0;
    std::size_t due = 1;
    for (std::int32_t node = 0;; ++node) {
      const std::vector<float>& row = setting_.catalogue.logits(state);
      arrays.logits.insert(arrays.logits.end(), row.begin(), row.end());
      if (node == 0 && random_.one_in(40)) {
        arrays.logits.back() = NAN;
        due = 0;
      }
      if (node == nodes) break;
      const std::size_t at = placed ? placed->drawn + node : 0;
      const bool goes_on = placed && at + 1 < placed->alone().size();
      const Token right = goes_on ? *placed->alone()[at].token : 0;
      const Token token = random_.one_in(4) ? random_.below(12) - 1 : right;
      if (goes_on && token == right && std::cmp_equal(due, node + 1)) ++due;
      arrays.drafts.push_back(token);
      state = mix(state, token);
    }
    arrays.due.push_back(due);
  }

  void step() {
    const std::int32_t nodes = random_.pick({0, 0, width - 1});
    Arrays arrays;
    for (std::int32_t slot = 0; slot < std::ssize(slots_); ++slot) {
      if (random_.one_in(5)) continue;
      arrays.slots.push_back(slot);
      add_entry(slots_[slot], nodes, arrays);
    }
    const auto size = static_cast<std::int32_t>(arrays.slots.size());
    Tokens tokens(arrays.slots.size() * width);
    std::vector<std::int32_t> counts(size);
    std::vector<EntryStatus> statuses(size);
    const bool on_device = setting_.has_device && !random_.one_in(6);
    const ArrayStep step{.logits = logits_of(arrays.logits, size * (nodes + 1),
                                             on_device ? Memory::device : Memory::host),
                         .size = size,
                         .slots = {arrays.slots.data()},
                         .draft_width = nodes,
                         .drafts = {nodes > 0 ? arrays.drafts.data() : nullptr},
                         .tokens = tokens.data(),
                         .counts = counts.data(),
                         .status = statuses.data()};
    const Status status = in_library([&] { return loop_->step(step); });
    if (status.code == Code::device_error || !succeeded(status)) return close_all();
    note(Seen::array_step);
    for (std::int32_t i = 0; i < size; ++i) {
      const auto got = std::span(tokens).subspan(std::size_t{1} * i * (nodes + 1), counts[i]);
      take(slots_[arrays.slots[i]], statuses[i], got, arrays.due[i]);
    }
  }

  void take(std::optional<Placed>& placed, EntryStatus status, std::span<const Token> tokens,
            std::size_t due) {
    if (!placed) return require(status == EntryStatus::no_sequence, "an empty slot says so");
    if (status == EntryStatus::failed && placed->failure != status) {
      require(setting_.explains_refusal(nullptr, {Code::internal_error}), "a failure has a cause");
    } else if (placed->failure != EntryStatus::ok || placed->has_ended()) {
      require(status == (placed->has_ended() ? EntryStatus::ended : placed->failure) ||
                  status == placed->failure,
              "a sequence that is over stays so");
      return require(tokens.empty(), "a sequence that is over gains no token");
    } else {
      require(status == (due == 0 ? EntryStatus::bad_logits : EntryStatus::ok), "only a NaN fails");
      require(tokens.size() == due, "the right drafts are accepted");
    }
    placed->failure = status;
    for (const Token token : tokens) {
      require(token == placed->alone().at(placed->drawn++).token, "a token is as it is alone");
      note(Seen::right_token);
    }
  }

  void close_all() {
    std::vector<std::size_t> leaving;
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      if (slots_[slot]) leaving.push_back(slot);
    }
    close(leaving);
  }

  Random random_;
  Setting setting_;
  std::vector<std::optional<Placed>> slots_;
  std::unique_ptr<actors::StepLoop> loop_;
};

}  // namespace

void run_array_steps(World& world, std::uint64_t seed) { ArrayHost(world, seed).run(); }

}  // namespace tombola::testing
