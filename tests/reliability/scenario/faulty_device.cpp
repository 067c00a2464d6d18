#include "tests/reliability/scenario/faulty_device.hpp"

#include <algorithm>
#include <thread>

namespace tombola::testing {

FaultyDevice::~FaultyDevice() {
  std::this_thread::sleep_until(last_end_);
  callbacks_.note_return();
}

Status FaultyDevice::update(const kernels::SlotUpdates& updates, std::optional<void*> stream) try {
  const Running running(Running::test);
  return fake_.update(updates, stream);
} catch (const std::exception& broken_rule) {
  violate(broken_rule.what());
}

Status FaultyDevice::step(const ArrayStep& step) {
  const Running running(Running::test);
  if (!random_.one_in(log_.fault_odds)) return fake_.step(step);
  note(Seen::device_error);
  return {Code::device_error, "planned"};
}

Result<FaultyDevice::Ticket> FaultyDevice::launch(const kernels::DeviceStep& step) try {
  const Running running(Running::test);
  note(Seen::device_step);
  if (random_.one_in(log_.fault_odds)) {
    note(Seen::device_error);
    log_.failed_rows += std::ssize(step.rows);
    (random_.one_in(2) ? fake_.next_launch : fake_.next_wait) = {Code::device_error, "planned"};
  }
  Result<Ticket> ticket = fake_.launch(step);
  if (!ticket.ok()) return ticket;
  last_end_ = std::max(last_end_, Clock::now()) + random_.up_to(std::chrono::microseconds(150));
  Run& started = run(*ticket) = {.end = last_end_};
  for (const kernels::DeviceRow& row : step.rows) {
    if (row.logits != nullptr) started.logits.push_back(row.logits);
  }
  return ticket;
} catch (const std::exception& broken_rule) {
  violate(broken_rule.what());
}

Status FaultyDevice::wait(Ticket ticket, bool sleep) {
  const Running running(Running::test);
  std::this_thread::sleep_until(run(ticket).end);
  return fake_.wait(ticket, sleep);
}

Result<const void*> FaultyDevice::copy_row(std::int32_t place, const void* row, DType dtype,
                                           void* stream) {
  const Running running(Running::test);
  note(Seen::late_device_row);
  if (!random_.one_in(log_.fault_odds)) return fake_.copy_row(place, row, dtype, stream);
  log_.failed_rows += slots_;  // The late rows of a pass are one step.
  return Status{Code::device_error, "planned"};
}

bool FaultyDevice::reads(const void* logits) const {
  const Clock::time_point now = Clock::now();
  return std::ranges::any_of(runs_, [&](const Run& each) {
    return now < each.end && std::ranges::count(each.logits, logits) > 0;
  });
}

}  // namespace tombola::testing
