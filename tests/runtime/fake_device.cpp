#include "tests/runtime/fake_device.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "actors/system/executor.hpp"
#include "tests/runtime/toy.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

void require(bool rule, const char* text) {
  if (!rule) throw std::logic_error(text);
}

void check_rows(std::span<const kernels::DeviceRow> rows) {
  std::set<std::int32_t> slots;
  for (const kernels::DeviceRow& row : rows) {
    const bool has_slot = row.slot != kernels::DeviceRow::no_slot;
    require(!(row.chained && row.clear_slot), "a chained row clears its slot");
    require(has_slot || row.changes.empty(), "changes have no slot");
    require(row.chained || !has_slot || slots.insert(row.slot).second, "two rows share a slot");
    std::set<Token> tokens;
    for (const kernels::EditChange& change : row.changes) {
      require(tokens.insert(change.token).second, "a token changes twice");
    }
  }
}

}  // namespace

FakeDevice::FakeDevice(const kernels::DeviceOptions& options, kernels::Isa isa)
    : options_(options),
      backend_(isa),
      tables_(options.slots, kernels::EditTable(options.vocabulary_size)) {
  // A slot holds rubbish until it is cleared.
  for (kernels::EditTable& table : tables_) table.set(0, {.bias = 100});
}

Result<FakeDevice::Ticket> FakeDevice::launch(const kernels::DeviceStep& step) {
  require(std::ssize(step.rows) <= options_.max_rows, "too many rows");
  require(!step.rows.empty(), "no rows");
  check_rows(step.rows);
  if (!next_launch.ok()) return std::exchange(next_launch, {});
  auto* const run = std::ranges::find(runs_, false, &Run::taken);
  if (run == runs_.end()) return Status{Code::busy, "no ticket is free"};
  *run = {.taken = true, .outcome = std::exchange(next_wait, {})};
  ++launches;
  last_change_count = 0;
  if (step.launch_graph != nullptr) (*step.launch_graph)();

  for (const kernels::DeviceRow& row : step.rows) {
    last_change_count += row.changes.size();
    const kernels::DrawResult before =
        row.chained ? run->results.back().value_or(kernels::DrawResult{}) : kernels::DrawResult{};
    auto& result = run->results.emplace_back();
    auto& top = run->tops.emplace_back(limits::max_top_logprobs);
    if (row.token_out != nullptr) *row.token_out = 0;
    if (row.chained && !before.accepted) continue;

    apply_changes(row);
    const kernels::EditTable none(options_.vocabulary_size);
    const kernels::CpuRow cpu_row{row.logits,
                                  step.dtype,
                                  options_.vocabulary_size,
                                  row.mask,
                                  row.slot < 0 ? &none : &tables_.at(row.slot),
                                  row.rule};
    if (step.edit_in_place) {
      backend_.edit_in_place(cpu_row);
      continue;
    }
    kernels::DrawInput input = row.input;
    if (row.chained) input.steering = before.steering;
    result = backend_.draw(cpu_row, input, top.data());
    if (row.token_out != nullptr && result->code == Code::ok) *row.token_out = result->token;
  }
  return Ticket{static_cast<std::int32_t>(run - runs_.begin())};
}

void FakeDevice::apply_changes(const kernels::DeviceRow& row) {
  if (row.clear_slot) tables_.at(row.slot) = kernels::EditTable(options_.vocabulary_size);
  for (const auto& [token, edit] : row.changes) tables_.at(row.slot).set(token, edit);
}

bool FakeDevice::finished(Ticket /*ticket*/) {
  const std::lock_guard lock(mutex_);
  return !held_;
}

Status FakeDevice::wait(Ticket ticket, bool /*sleep*/) {
  std::unique_lock lock(mutex_);
  released_.wait(lock, [&] { return !held_; });
  const Run& run = runs_.at(static_cast<std::size_t>(ticket));
  require(run.taken, "a released ticket is waited for");
  return run.outcome;
}

const kernels::DrawResult& FakeDevice::result(Ticket ticket, std::int32_t row) const {
  return runs_.at(static_cast<std::size_t>(ticket)).results.at(row).value();
}

const TokenLogprob* FakeDevice::top_logprobs(Ticket ticket, std::int32_t row) const {
  return runs_.at(static_cast<std::size_t>(ticket)).tops.at(row).data();
}

void FakeDevice::release(Ticket ticket) {
  runs_.at(static_cast<std::size_t>(ticket)).taken = false;
}

Result<const void*> FakeDevice::copy_row(std::int32_t place, const void* row, DType dtype,
                                         void* /*stream*/) {
  if (!next_copy.ok()) return std::exchange(next_copy, {});
  const auto* first = static_cast<const std::byte*>(row);
  row_copies_[place].assign(first, first + options_.vocabulary_size * size_in_bytes(dtype));
  return static_cast<const void*>(row_copies_[place].data());
}

Status FakeDevice::record(std::int32_t /*rows*/, void* /*stream*/) {
  return {Code::device_error, "the fake device has no graphs"};
}

void FakeDevice::hold(bool held) {
  const std::lock_guard lock(mutex_);
  held_ = held;
  released_.notify_all();
}

DeviceLoop::DeviceLoop(const Vocabulary& vocabulary, std::int32_t workers,
                       std::int32_t max_sequences, kernels::Isa isa,
                       std::chrono::microseconds processor_timeout) {
  const auto make_device = [this, isa](const kernels::DeviceOptions& options) {
    auto fake = std::make_unique<FakeDevice>(options, isa);
    device = fake.get();
    return Result<std::unique_ptr<kernels::DeviceBackend>>(std::move(fake));
  };
  loop = must(actors::StepLoop::create(actors::make_executor({.workers = workers}),
                                       {.vocabulary = vocabulary,
                                        .max_sequences = max_sequences,
                                        .cuda_device = 0,
                                        .max_device_rows = 5 * max_sequences,
                                        .processor_timeout = processor_timeout,
                                        .make_device = make_device}));
}

}  // namespace tombola::testing
