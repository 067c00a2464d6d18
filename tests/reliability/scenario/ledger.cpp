#include "tests/reliability/scenario/ledger.hpp"

#include <algorithm>
#include <cmath>

namespace tombola::testing {

void Ledger::open(const std::shared_ptr<Order>& order, const std::vector<SequenceId>& ids) {
  const Case& kind = *order->kind;
  for (std::size_t sample = 0; sample < ids.size(); ++sample) {
    Account account{.id = ids[sample], .order = order, .sample = sample};
    if (kind.beams()) {
      account.search = ids;
      account.idle = sample > 0;
      account.state = kind.prompt_state;
    }
    require(accounts_.emplace(account.id, std::move(account)).second, "an id is never reused");
  }
}

void Ledger::copy(const Account& original, SequenceId id) {
  Account account{.id = id,
                  .order = original.order,
                  .sample = original.sample,
                  .heard = original.heard,
                  .promised = original.heard};
  require(accounts_.emplace(id, std::move(account)).second, "an id is never reused");
}

std::int64_t Ledger::open_count() const {
  return std::ranges::count_if(accounts_, [](const auto& each) { return each.second.open; });
}

bool Ledger::has_loans() const {
  return std::ranges::any_of(accounts_, [](auto& each) { return !each.second.loans.empty(); });
}

Loan Ledger::make_loan(const Account& account, bool commit, Random& random) const {
  Loan loan{.commit = commit, .stale = !account.open};
  const auto add_row = [&](std::uint64_t state) {
    const std::vector<float>& row = setting_.catalogue.logits(state);
    loan.logits.insert(loan.logits.end(), row.begin(), row.end());
  };
  if (account.is_beam() || loan.stale) {
    if (!account.idle || loan.stale) add_row(account.state);
    return loan;
  }

  const std::vector<Event>& alone = account.alone();
  std::uint64_t state = account.order->kind->prompt_state;
  for (std::size_t at = 0; at < account.promised; ++at) state = mix(state, *alone[at].token);
  add_row(state);
  if (random.one_in(40)) {
    loan.has_nan = true;
    loan.logits[random.below(loan.logits.size())] = NAN;
    return loan;
  }
  loan.draft.resize(commit && random.one_in(4) ? 1 + random.below(4) : 0);
  bool all_right = true;
  std::size_t at = account.promised;
  for (Token& token : loan.draft) {
    token = at < alone.size() && !random.one_in(4) ? *alone[at].token : random.below(12);
    all_right = all_right && at + 1 < alone.size() && token == alone[at].token;
    loan.events_due += all_right ? 1 : 0;
    add_row(state = mix(state, token));
    ++at;
  }
  return loan;
}

void Ledger::lend(Account& account, Loan loan) {
  if (loan.has_nan) note(Seen::nan_row);
  if (!loan.draft.empty()) note(Seen::draft);
  if (loan.commit && !loan.stale) account.promised += loan.events_due;
  account.state_before_step = account.state;
  account.loans.push_back(std::move(loan));
}

void Ledger::take(const Event& event) {
  const auto found = accounts_.find(event.sequence);
  require(found != accounts_.end() && !found->second.loans.empty(), "a row ends once");
  Account& account = found->second;
  Loan& loan = account.loans.front();
  if (!account.open) {
    require(event.status.code == (loan.stale ? Code::not_found : Code::cancelled) && event.last,
            "a closed sequence's row gets one event, which says so", event.status);
  } else if (event.finish == Finish::error) {
    require(event.last, "a row stops at its error");
    take_failure(account, loan, event.status);
  } else {
    require(account.failure == Code::ok && !loan.has_nan, "a failed row gives no token");
    account.is_beam() ? take_move(account, event) : take_token(account, loan, event);
  }
  if (!event.last) return;

  require(setting_.device == nullptr || !setting_.device->reads(loan.logits.data()),
          "the device is done with a row before its last event");
  std::ranges::fill(loan.logits, NAN);
  spoilt_ = std::move(loan.logits);
  account.loans.pop_front();
}

void Ledger::take_failure(Account& account, const Loan& loan, const Status& status) {
  if (status.code == Code::busy && loan.can_time_out) {
    account.promised = account.heard;
    return note(Seen::late_device_row);
  }
  if (status.code == Code::cancelled && account.search_cancelled) return;
  const bool own_nan = status.code == Code::bad_logits && loan.has_nan;
  // A device step is built as a whole.
  const std::int32_t victims = setting_.has_device ? std::ssize(accounts_) : 1;
  require(own_nan || status.code == account.failure ||
              setting_.explains_end(account.order, status, victims),
          "a fault ends only the requests that it touched", status);
  if (!own_nan || loan.commit) account.failure = status.code;
}

void Ledger::take_token(Account& account, Loan& loan, const Event& event) {
  require(account.heard < account.alone().size(), "nothing follows a sequence's end");
  const Event& alone = account.alone()[account.heard];
  require(loan.commit ? same_result(event, alone) : event.token == alone.token,
          "it gives what it gives alone");
  require(event.last == (--loan.events_due == 0), "a row has an event for each right draft");
  if (const auto written = std::exchange(loan.device_token, nullptr)) {
    require(*written == event.token, "the device writes the event's token");
  }
  if (!loan.commit) return note(Seen::abandoned_step);
  note(Seen::right_token);
  if (++account.heard == account.alone().size()) note(Seen::finished_sequence);
}

void Ledger::take_move(Account& beam, const Event& event) {
  if (event.finish != Finish::none) {
    require(same_result(event, beam.alone().front()), "it gives what it gives alone");
    if (!event.hypotheses.empty()) note(Seen::finished_search);
    beam.heard = 1;
    return;
  }
  beam.idle = event.dropped;
  if (beam.idle) return;
  beam.state = mix(accounts_.at(event.parent.value_or(beam.id)).state_before_step, *event.token);
}

}  // namespace tombola::testing
