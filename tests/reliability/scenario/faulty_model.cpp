#include "tests/reliability/scenario/faulty_model.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <thread>

namespace tombola::testing {

Result<Logits> FaultyModel::forward(const Batch& batch) {
  const Callbacks::Call call(callbacks_, in_use_);
  const std::int64_t pass = passes_++;
  std::vector<std::vector<float>>& rows = rows_[traits_.keeps_previous_logits ? pass % 2 : 0];
  for (std::vector<float>& row : rows) std::ranges::fill(row, NAN);
  const std::vector<std::vector<float>> spoilt = std::exchange(rows, {});
  if (traits_.longest_pass.count() > 0) {
    std::this_thread::sleep_for(random_.up_to(traits_.longest_pass));
  }

  for (const Chunk& chunk : batch.chunks) feed(chunk, rows);
  pointers_.clear();
  for (const std::vector<float>& row : rows) pointers_.push_back(row.data());
  if (random_.one_in(traits_.fault_odds)) {
    note(Seen::failed_pass);
    for (const Chunk& chunk : batch.chunks) blame(chunk.sequence, Code::host_error);
    switch (random_.below(4)) {
      case 0: throw std::runtime_error("a planned fault");
      case 1: throw 0;  // NOLINT(bugprone-std-exception-baseclass): a host may throw anything.
      case 2: return Status{Code::host_error, "a planned fault"};
      default: pointers_.push_back(nullptr);
    }
  }
  return Logits{.row_pointers = pointers_,
                .memory = traits_.on_device ? Memory::device : Memory::host};
}

void FaultyModel::feed(const Chunk& chunk, std::vector<std::vector<float>>& rows) {
  Cache& cache = held(chunk.sequence);
  require(chunk.position == cache.length, "a chunk continues its sequence");
  const bool ahead = chunk.device_token != nullptr;
  for (const Token token : ahead ? std::span(chunk.device_token, 1) : chunk.tokens) {
    cache.state = mix(cache.state, token);
    ++cache.length;
  }
  require(cache.length <= cache.reserved, "a chunk stays within its reservation");
  if (!chunk.wants_logits) return;
  std::vector<float>& row = rows.emplace_back(catalogue_.logits(cache.state));
  if (random_.one_in(2 * traits_.fault_odds)) {
    note(Seen::nan_row);
    blame(chunk.sequence, Code::bad_logits);
    row[random_.below(row.size())] = NAN;
  }
}

void FaultyModel::release(SequenceId sequence) {
  const Callbacks::Call call(callbacks_, in_use_);
  reserved_ -= held(sequence).reserved;
  caches_.erase(sequence);
  released_.insert(sequence);
  --live_caches_;
  if (random_.one_in(traits_.fault_odds)) throw std::runtime_error("a planned fault");
}

bool FaultyModel::reserve(SequenceId sequence, std::int32_t length) {
  const Callbacks::Call call(callbacks_, in_use_);
  if (random_.one_in(4 * traits_.fault_odds)) {
    blame(sequence, Code::host_error);
    throw std::runtime_error("a planned fault");
  }
  const bool is_new = !caches_.contains(sequence);
  const std::int32_t more = length - (is_new ? 0 : held(sequence).reserved);
  if (more > traits_.kv_tokens - reserved_) {
    note(Seen::no_kv_room);
    blame(sequence, Code::busy);
    return false;
  }
  if (is_new) add(sequence, {.root = sequence});
  held(sequence).reserved = length;
  reserved_ += more;
  return true;
}

Status FaultyModel::fork(SequenceId from, SequenceId to) {
  const Callbacks::Call call(callbacks_, in_use_);
  Cache copy = held(from);
  if (random_.one_in(traits_.fault_odds) || copy.length > traits_.kv_tokens - reserved_) {
    // A sample that gets no copy is fed the prompt, so only a search may end of this.
    const std::lock_guard lock(blame_mutex_);
    blamed_roots_.emplace(copy.root, Code::host_error);
    return {Code::host_error, "a planned fault"};
  }
  copy.reserved = copy.length;
  reserved_ += copy.reserved;
  add(to, copy);
  return {};
}

Token* FaultyModel::device_tokens(std::int32_t count) {
  const Callbacks::Call call(callbacks_, in_use_);
  require(device_tokens_.empty(), "device tokens are asked for once");
  device_tokens_.resize(count);
  return traits_.runs_ahead ? device_tokens_.data() : nullptr;
}

bool FaultyModel::explains(SequenceId sequence, bool is_search, Code code) const {
  const std::lock_guard lock(blame_mutex_);
  return (is_search ? blamed_roots_ : blamed_).contains({sequence, code});
}

FaultyModel::Cache& FaultyModel::held(SequenceId sequence) {
  const auto found = caches_.find(sequence);
  require(found != caches_.end(), "a cache is used only between its making and its one release");
  return found->second;
}

void FaultyModel::add(SequenceId sequence, const Cache& cache) {
  require(!released_.contains(sequence) && caches_.emplace(sequence, cache).second,
          "a new cache has a new id");
  ++live_caches_;
}

void FaultyModel::blame(SequenceId sequence, Code code) {
  const auto found = caches_.find(sequence);
  const std::lock_guard lock(blame_mutex_);
  blamed_.emplace(sequence, code);
  blamed_roots_.emplace(found == caches_.end() ? sequence : found->second.root, code);
}

}  // namespace tombola::testing
