#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "tests/reliability/scenario/setting.hpp"

namespace tombola::testing {

/// The memory that a row borrows, and what is due for it. An idle beam's has no logits.
struct Loan {
  std::vector<float> logits;
  Tokens draft;
  std::size_t events_due = 1;
  bool commit = true;
  bool has_nan = false;
  bool can_time_out = false;
  bool stale = false;                   ///< Its sequence was closed before it was made.
  std::shared_ptr<Token> device_token;  ///< Where the device writes its first token, if anywhere.
};

/// A sequence as its host knows it.
struct Account {
  const std::vector<Event>& alone() const { return order->kind->alone[sample]; }
  bool is_beam() const { return order->kind->beams(); }

  SequenceId id{};
  std::shared_ptr<Order> order;
  std::size_t sample = 0;
  std::size_t heard = 0;     ///< Tokens that are committed, going by the events.
  std::size_t promised = 0;  ///< The same once its rows in flight are over.
  bool open = true;
  Code failure = Code::ok;
  std::deque<Loan> loans;

  std::vector<SequenceId> search;  ///< Of a beam: all of its group.
  bool search_cancelled = false;
  bool idle = false;
  std::uint64_t state = 0;
  std::uint64_t state_before_step = 0;
};

/// A host's account of its own loop: it says what each row must give, and checks what it gave.
class Ledger {
 public:
  explicit Ledger(Setting& setting) : setting_(setting) {}

  void open(const std::shared_ptr<Order>& order, const std::vector<SequenceId>& ids);
  void copy(const Account& original, SequenceId id);

  Account& operator[](SequenceId id) { return accounts_.at(id); }
  std::map<SequenceId, Account>& accounts() { return accounts_; }
  std::int64_t open_count() const;
  bool has_loans() const;

  /// The next row of a sequence, past those that it has in flight.
  Loan make_loan(const Account& account, bool commit, Random& random) const;
  void lend(Account& account, Loan loan);

  void take(const Event& event);

 private:
  void take_failure(Account& account, const Loan& loan, const Status& status);
  void take_token(Account& account, Loan& loan, const Event& event);
  void take_move(Account& beam, const Event& event);

  Setting& setting_;
  std::map<SequenceId, Account> accounts_;
  std::vector<float> spoilt_;  ///< Kept a while, so that a late read finds the NaNs.
};

}  // namespace tombola::testing
