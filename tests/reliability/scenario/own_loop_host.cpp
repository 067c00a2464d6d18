// A host that has a decode loop of its own, and makes its calls in any order.

#include <algorithm>

#include "tests/reliability/scenario/ledger.hpp"

namespace tombola::testing {
namespace {

using std::chrono::microseconds;

struct StepKind {
  bool posted = false;
  bool commit = true;
  bool on_device = false;
  bool device_tokens = false;
  bool malformed = false;
};

class OwnLoopHost {
 public:
  OwnLoopHost(World& world, std::uint64_t seed)
      : random_(seed),
        setting_(world, random_),
        ledger_(setting_),
        max_sequences_(random_.pick({1, 4, 8, 16})),
        close_odds_(random_.pick({1, 4, 20})),
        loop_(setting_.make_loop(max_sequences_, random_)) {}

  void run() {
    for (std::int32_t turns = random_.below(150); turns > 0; --turns) take_turn();
    if (max_sequences_ == 1 && random_.one_in(4)) stall_reading();
    if (random_.one_in(2)) drain();
    if (ledger_.has_loans()) note(Seen::shutdown_in_flight);
    setting_.callbacks.check_shutdown(setting_.world.simulated(), [&] { loop_.reset(); });
  }

 private:
  void take_turn() {
    switch (random_.below(12)) {
      case 0:
      case 1:
      case 2: return open();
      case 3:
      case 4:
      case 5:
      case 6: return static_cast<void>(step(pick_step_kind()));
      case 7: return random_.one_in(4) ? drain() : receive();
      case 8: return std::this_thread::sleep_for(random_.up_to(microseconds(400)));
      case 9: return random_.one_in(30) ? churn() : close_some();
      default:
        if (Account* account = pick_account()) change(*account);
    }
  }

  void open() {
    const std::vector<SequenceId> ids = open(setting_.pick_order(random_, max_sequences_));
    if (!ids.empty() && random_.one_in(2 * close_odds_)) close(ledger_[ids.front()]);
  }

  std::vector<SequenceId> open(const std::shared_ptr<Order>& order) {
    Request request = setting_.request_for(*order);
    const Result<Admission> admission = in_library([&] { return loop_->open(std::move(request)); });
    if (!opened(*order, admission.status(), std::ssize(order->kind->alone))) return {};
    ledger_.open(order, admission->sequences);
    return admission->sequences;
  }

  /// Requests that are cancelled at once, and faster than any actor works.
  void churn() {
    for (std::int32_t turn = 0; turn < 100; ++turn) {
      const std::shared_ptr<Order> order = setting_.pick_order(random_, max_sequences_);
      if (order->fault || (order->kind->alone.size() == 1 && !random_.one_in(4))) continue;
      for (const SequenceId id : open(order)) {
        if (ledger_[id].open) close(ledger_[id]);
      }
    }
  }

  bool opened(const Order& order, const Status& status, std::int64_t count) {
    const bool fits = ledger_.open_count() + count <= max_sequences_;
    require(fits || !status.ok(), "no more are open than max_sequences");
    if (status.code != Code::busy) return succeeded(&order, status);
    note(Seen::busy);
    require(!fits || closed_in_flight_ > max_sequences_, "busy means full", status);
    return false;
  }

  bool succeeded(const Order* order, const Status& status) {
    require(status.ok() || setting_.explains_refusal(order, status), "a refusal has a cause",
            status);
    return status.ok();
  }

  StepKind pick_step_kind() {
    StepKind kind{.posted = random_.one_in(2),
                  .commit = !random_.one_in(6),
                  .on_device = setting_.has_device && !random_.one_in(6),
                  .malformed = random_.one_in(30)};
    kind.device_tokens = kind.on_device && random_.one_in(3);
    return kind;
  }

  bool can_take_row(const Account& account, const StepKind& kind) const {
    if (account.failure != Code::ok || account.search_cancelled) return false;
    if (account.is_beam()) {
      return kind.commit && !kind.device_tokens && account.heard == 0 && account.loans.empty();
    }
    if (account.promised == account.alone().size()) return false;
    if (account.loans.empty()) return true;
    return kind.posted && !account.loans.back().has_nan && !account.loans.back().can_time_out;
  }

  std::vector<Account*> pick_rows(const StepKind& kind) {
    std::vector<Account*> listed;
    for (auto& [id, account] : ledger_.accounts()) {
      if (!account.open) {
        if (account.loans.empty() && random_.one_in(60)) listed.push_back(&account);
      } else if (can_take_row(account, kind) && !random_.one_in(5)) {
        if (!account.is_beam()) listed.push_back(&account);
        if (!account.is_beam() || account.sample > 0) continue;
        for (const SequenceId beam : account.search) listed.push_back(&ledger_[beam]);
      }
    }
    for (std::size_t i = 1; i < listed.size(); ++i) {
      std::swap(listed[i], listed[random_.below(i + 1)]);
    }
    return listed;
  }

  Code step(const StepKind& kind) {
    const std::vector<Account*> listed = pick_rows(kind);
    if (listed.empty()) return Code::ok;
    std::vector<Loan> loans;
    loans.reserve(listed.size());
    std::vector<Row> rows;
    std::vector<const void*> pointers;
    const auto tokens = std::make_shared<Tokens>(5 * listed.size() + 5);
    for (const Account* account : listed) {
      Loan& loan = loans.emplace_back(ledger_.make_loan(*account, kind.commit, random_));
      if (loan.logits.empty()) continue;
      if (kind.device_tokens) loan.device_token = {tokens, &(*tokens)[pointers.size()]};
      loan.can_time_out = kind.device_tokens && kind.posted && account->order->fault;
      rows.push_back(
          {account->id, static_cast<std::int32_t>(pointers.size()), nullptr, loan.draft});
      for (std::size_t at = 0; at < loan.logits.size(); at += loop_->vocabulary().size) {
        pointers.push_back(&loan.logits[at]);
      }
    }
    if (kind.malformed) rows.back().index = static_cast<std::int32_t>(pointers.size());

    const Step step{.logits = {.row_pointers = pointers,
                               .memory = kind.on_device ? Memory::device : Memory::host},
                    .rows = rows,
                    .commit = kind.commit,
                    .device_tokens = kind.device_tokens ? tokens->data() : nullptr};
    const Status status =
        in_library([&] { return kind.posted ? loop_->post(step) : loop_->sample(step, events_); });
    if (kind.malformed && status.code == Code::invalid_argument) {
      note(Seen::malformed_step);
    } else if (status.code != Code::busy && succeeded(nullptr, status)) {
      require(!kind.malformed, "a malformed step is refused");
      for (std::size_t i = 0; i < listed.size(); ++i) ledger_.lend(*listed[i], std::move(loans[i]));
      if (!kind.posted) take_sampled(listed);
    }
    return status.code;
  }

  void take_sampled(const std::vector<Account*>& listed) {
    for (const Event& event : events_) ledger_.take(event);
    for (const Account* account : listed) require(account->loans.empty(), "sample ends every row");
  }

  void receive() {
    in_library([&] { loop_->receive(events_, microseconds(random_.pick({0, 200}))); });
    for (const Event& event : events_) ledger_.take(event);
  }

  void drain() {
    while (ledger_.has_loans()) {
      setting_.await_events(*loop_, events_);
      for (const Event& event : events_) ledger_.take(event);
    }
  }

  /// Posts and never receives.
  void stall_reading() {
    const StepKind kind{.posted = true, .commit = false};
    for (std::int32_t steps = 0; steps < 400; ++steps) {
      if (step(kind) != Code::busy) continue;
      note(Seen::stalled_reader);
      break;
    }
    std::size_t unread = 0;
    for (auto& [id, account] : ledger_.accounts()) {
      unread += account.loans.size();
      if (account.open) close(account);
    }
    require(unread < 150, "a stalled reader leads to busy");
  }

  void close_some() {
    for (auto& [id, account] : ledger_.accounts()) {
      const bool over = account.heard == account.alone().size() || account.failure != Code::ok ||
                        (account.search_cancelled && random_.one_in(2));
      if (account.open && random_.one_in(over ? 1 : 2 * close_odds_)) close(account);
    }
  }

  void close(Account& account) {
    if (!account.loans.empty()) {
      note(Seen::cancel_in_flight);
    } else if (account.heard < account.alone().size()) {
      note(account.heard == 0 ? Seen::cancel_before_a_token : Seen::cancel_between_tokens);
    }
    const Status status = in_library([&] { return loop_->close(account.id); });
    require(status.ok(), "close always succeeds", status);
    account.open = false;
    // Only the host's own code can keep a closed sequence's place for long.
    if (account.order->fault) ++closed_in_flight_;
    for (const SequenceId beam : account.search) ledger_[beam].search_cancelled = true;
  }

  Account* pick_account() {
    std::map<SequenceId, Account>& accounts = ledger_.accounts();
    if (accounts.empty()) return nullptr;
    const std::size_t recent = std::min<std::size_t>(accounts.size(), 2 * max_sequences_);
    return &std::next(accounts.rbegin(), random_.below(recent))->second;
  }

  void change(Account& account) {
    if (!account.open) return use_stale(account.id);
    if (account.is_beam() || !account.loans.empty()) return;
    if (account.failure == Code::bad_logits || account.failure == Code::device_error) {
      return roll_back(account, 0);
    }
    if (account.failure != Code::ok) return;
    if (account.heard == account.alone().size()) return roll_back(account, 1);
    switch (random_.below(4)) {
      case 0: return roll_back(account, random_.below(account.heard + 1));
      case 1: return commit(account);
      case 2: return fork(account);
      default: return restore(account);
    }
  }

  void roll_back(Account& account, std::int32_t count) {
    const Status status = in_library([&] { return loop_->roll_back(account.id, count); });
    account.failure = status.code;
    if (!succeeded(account.order.get(), status)) return;
    note(Seen::roll_back);
    account.promised = account.heard -= count;
  }

  void commit(Account& account) {
    const Event& alone = account.alone()[account.heard];
    if (alone.steering) return;  // It would go on differently without the draw.
    const Result<Event> event = in_library([&] { return loop_->commit(account.id, *alone.token); });
    account.failure = event.status().code;
    if (!succeeded(account.order.get(), event.status())) return;
    require(event->text == alone.text && event->finish == alone.finish, "a commit is like a draw");
    account.promised = ++account.heard;
  }

  void fork(Account& account) {
    const Result<SequenceId> child = in_library([&] { return loop_->fork(account.id); });
    if (!opened(*account.order, child.status(), 1)) return;
    note(Seen::fork);
    ledger_.copy(account, *child);
  }

  void restore(Account& account) {
    const auto bytes = in_library([&] { return loop_->snapshot(account.id); });
    if (!succeeded(account.order.get(), bytes.status())) return;
    const std::shared_ptr<Processor> processor = setting_.request_for(*account.order).processor;
    const Result<Admission> copy = in_library([&] { return loop_->restore(*bytes, processor); });
    if (!opened(*account.order, copy.status(), 1)) return;
    note(Seen::restore);
    ledger_.copy(account, copy->sequence);
  }

  /// Its slot may have a new user by now, whose tokens would show any harm.
  void use_stale(SequenceId id) {
    note(Seen::stale_id);
    note(Seen::second_cancel);
    for (const Status& status :
         {loop_->close(id), loop_->commit(id, 1).status(), loop_->fork(id).status(),
          loop_->roll_back(id, 1), loop_->snapshot(id).status()}) {
      require(status.code == Code::not_found, "a stale id finds nothing", status);
    }
    require(!loop_->ready(id), "a stale id is not ready");
  }

  Random random_;
  Setting setting_;
  Ledger ledger_;
  std::int32_t max_sequences_;
  std::int32_t close_odds_;
  std::int32_t closed_in_flight_ = 0;
  std::unique_ptr<actors::StepLoop> loop_;
  std::vector<Event> events_;
};

}  // namespace

void run_own_loop(World& world, std::uint64_t seed) { OwnLoopHost(world, seed).run(); }

}  // namespace tombola::testing
