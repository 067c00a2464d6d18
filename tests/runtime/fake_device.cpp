#include "tests/runtime/fake_device.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "actors/system/executor.hpp"
#include "kernels/cuda/slots/accept.hpp"
#include "kernels/cuda/slots/commit.hpp"
#include "kernels/cuda/slots/prepare.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing {
namespace {

using namespace kernels::cuda;

void require(bool rule, const char* text) {
  if (!rule) throw std::logic_error(text);
}

template <class Items, class Slot>
void require_distinct(const Items& items, Slot slot_of, const char* text) {
  std::set<std::int32_t> slots;
  for (const auto& item : items) {
    const std::int32_t slot = slot_of(item);
    require(slot < 0 || slots.insert(slot).second, text);
  }
}

kernels::EditTable edits_of(const RowSource& row) {
  kernels::EditTable table(row.size);
  if (row.slot.marked == nullptr) return table;
  for (Token first = 0; first < row.size; first += 32) {
    for (std::uint32_t bits = row.slot.marked[first / 32]; bits != 0; bits &= bits - 1) {
      const Token token = first + cta::lowest_bit(bits);
      table.set(token, row.slot.at(token));
    }
  }
  return table;
}

}  // namespace

FakeDevice::FakeDevice(const kernels::DeviceOptions& options, kernels::Isa isa)
    : options_(options), backend_(isa) {
  // The system hands out zeroed pages only as they are used.
  const auto bytes = static_cast<std::size_t>(kernels::device_bytes(options));
  memory_.reset(static_cast<std::byte*>(std::calloc(bytes, 1)), std::free);
  require(memory_ != nullptr, "no memory for the device");
  state_ = MemoryLayout(options, memory_.get()).state;
  const std::vector<std::byte> text = packed_text(options.text);
  std::memcpy(const_cast<std::uint32_t*>(state_.text_starts), text.data(), text.size());
}

Status FakeDevice::update(const kernels::SlotUpdates& updates, std::optional<void*> /*stream*/) {
  words_sent += updates.words().size();
  for (const auto batch : {updates.clears(), updates.changes()}) {
    require_distinct(batch, std::mem_fn(&SlotUpdate::slot), "a slot is updated twice");
    for (const SlotUpdate& each : batch) {
      apply_update(state_, each, updates.words().data(), scratch_);
    }
  }
  return {};
}

Result<const SlotExport*> FakeDevice::fetch(std::int32_t slot, std::int32_t first) {
  ++waits;
  export_slot(state_, slot, first, export_);
  return &export_;
}

Status FakeDevice::step(const ArrayStep& step) {
  const DrawLaunch launch = DrawLaunch::of(state_, step);
  if (launch.positions > options_.max_rows) return {Code::invalid_argument, "size: too large"};
  if (!next_launch.ok()) return std::exchange(next_launch, {});
  ++launches;
  std::vector<RowDescriptor> descriptors;
  for (std::int32_t position = 0; position < launch.positions; ++position) {
    const std::int32_t entry = position / (step.draft_width + 1);
    const kernels::ArrayEntry read = kernels::read_entry(step, entry, state_.slot_count);
    RowDescriptor& descriptor = descriptors.emplace_back(ready_descriptor(launch, read));
    if (launch.source == DrawLaunch::Source::slots) {
      bind_row(launch.row_arrays(entry, kernels::logits_row(step, read.row)), descriptor.scan.row);
      bind_entry(launch, entry, read, descriptor);
      continue;
    }
    prepare_drafted(launch, position, scratch_);
    kernels::DraftRow& draft = state_.rows[position].input.draft;
    draft = kernels::weighed(draft, options_.vocabulary_size);
    if (draws_unprepared(launch, descriptor)) {
      const std::int32_t node = position % (step.draft_width + 1);
      const std::int32_t depth = kernels::draft_of(step, entry).depth(node);
      bind_unprepared(launch, entry, node, depth, read, descriptor);
      descriptor.input.random.draw = unprepared_bits(state_.slots[read.slot], depth);
    } else {
      descriptor = state_.rows[position];
    }
  }
  draw_all(launch, descriptors);
  commit_all(step.size);
  return {};
}

Result<FakeDevice::Ticket> FakeDevice::launch(const kernels::DeviceStep& step) {
  require(std::ssize(step.rows) <= options_.max_rows, "too many rows");
  require(!step.rows.empty(), "no rows");
  require_distinct(
      step.rows, [](const kernels::DeviceRow& row) { return row.chained ? -1 : row.slot; },
      "two rows share a slot");
  if (!next_launch.ok()) return std::exchange(next_launch, {});
  auto* const run = std::ranges::find(runs_, false, &Run::taken);
  if (run == runs_.end()) return Status{Code::busy, "no ticket is free"};
  BumpAllocator measure;
  run->step.stage(step, state_, measure);
  run->memory.resize(measure.bytes());
  BumpAllocator allocator(run->memory.data());
  run->step.stage(step, state_, allocator);
  run->taken = true;
  run->outcome = std::exchange(next_wait, {});
  ++launches;

  const ListedStep& listed = run->step.listed();
  for (const ListedRow& row : std::span(listed.rows, listed.count)) {
    prepare_listed(state_, listed, row, scratch_);
  }
  if (step.launch_graph != nullptr) (*step.launch_graph)();
  if (step.edit_in_place) {
    for (const RowDescriptor& row : std::span(state_.rows, listed.count)) draw(row, true);
  } else {
    draw_all({.state = state_}, std::span(state_.rows, listed.count));
  }
  for (std::int32_t i = 0; const kernels::DeviceSpan& span : step.downloads) {
    std::memcpy(run->step.download(i++).data(), span.data, span.bytes);
  }
  commit_all(listed.count);
  return Ticket{static_cast<std::int32_t>(run - runs_.begin())};
}

/// Does what the draw kernel does. It goes backwards, since no order may be relied on.
void FakeDevice::draw_all(const DrawLaunch& launch, std::span<const RowDescriptor> descriptors) {
  for (std::size_t row = descriptors.size(); row-- > 0;) {
    RowDescriptor descriptor = descriptors[row];
    leave_to_first_cluster(descriptor);
    for (std::int32_t next = 0; next >= 0 && descriptor.report.width > 0;) {
      RowReport& report = descriptor.report;
      const kernels::DrawResult result =
          report.draws ? draw(descriptor, false) : refused_result(report.refusal);
      if (descriptor.input.program.top_logprobs >= 0 && result.code == Code::ok) {
        kernels::write_logprobs(launch.arrays, report.position, result.logprob, result.rank,
                                report.top, result.top_count);
      }
      if (report.result != nullptr) *report.result = result;
      if (report.width == 1) accept_alone(launch, report, result);
      if (report.width > 1 && report.is_path_free) adopt_prepared(launch, report);
      next = report.width == 1 ? -1 : accept_drafted(launch, descriptor, result);
      if (next < 0) break;
      descriptor = state_.rows[next];
      descriptor.input.steering = result.steering;
    }
  }
}

kernels::DrawResult FakeDevice::draw(const RowDescriptor& descriptor, bool only_edits) {
  const RowSource& source = descriptor.scan.row;
  const kernels::EditTable edits = edits_of(source);
  std::vector<std::int32_t> mask;
  if (source.mask != nullptr) {
    mask.assign(source.mask, source.mask + source.mask_words);
    mask.resize(mask_words(source.size));
  }
  const kernels::CpuRow row{source.logits, source.dtype,
                            source.size,   mask.empty() ? nullptr : mask.data(),
                            &edits,        source.rule};
  if (!only_edits) return backend_.draw(row, descriptor.input, descriptor.report.top);
  backend_.edit_in_place(row);
  return {};
}

void FakeDevice::commit_all(std::int32_t entries) {
  for (const std::int32_t slot : std::span(state_.stepped, entries)) {
    if (slot >= 0) commit(state_, slot, scratch_);
  }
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
  return runs_.at(static_cast<std::size_t>(ticket)).step.result(row);
}

const TokenLogprob* FakeDevice::top_logprobs(Ticket ticket, std::int32_t row) const {
  return runs_.at(static_cast<std::size_t>(ticket)).step.top_logprobs(row);
}

std::span<const std::byte> FakeDevice::download(Ticket ticket, std::int32_t index) const {
  return runs_.at(static_cast<std::size_t>(ticket)).step.download(index);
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
                       std::chrono::microseconds processor_timeout)
    : DeviceLoop({.vocabulary = vocabulary,
                  .max_sequences = max_sequences,
                  .max_device_rows = 5 * max_sequences,
                  .processor_timeout = processor_timeout},
                 workers, isa) {}

DeviceLoop::DeviceLoop(actors::LoopOptions options, std::int32_t workers, kernels::Isa isa) {
  options.cuda_device = 0;
  options.make_device = [this, isa](const kernels::DeviceOptions& made_for) {
    auto fake = std::make_unique<FakeDevice>(made_for, isa);
    device = fake.get();
    return Result<std::unique_ptr<kernels::DeviceBackend>>(std::move(fake));
  };
  loop = must(
      actors::StepLoop::create(actors::make_executor({.workers = workers}), std::move(options)));
}

}  // namespace tombola::testing
