#include "tombola/simulated_model.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <string>
#include <unordered_map>

#include "adapters/simulated/backend.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

struct Cache {
  std::int32_t slot = 0;
  std::int32_t length = 0;
  std::int32_t reserved = 0;
};

Status check(const SimulatedOptions& options) {
  const auto refuse = [](const char* message) { return Status{Code::invalid_argument, message}; };
  if (options.vocabulary_size < 1 || options.vocabulary_size > limits::max_vocabulary) {
    return refuse("vocabulary_size: must be from 1 to limits::max_vocabulary");
  }
  if (options.pool_rows < 1) return refuse("pool_rows: must be at least 1");
  if (options.forward_time.count() < 0) return refuse("forward_time: must not be negative");
  if (options.max_sequences < 1) return refuse("max_sequences: must be at least 1");
  if (options.kv_tokens < 1) return refuse("kv_tokens: must be at least 1");
  return {};
}

std::int32_t length_of(const Chunk& chunk) {
  return chunk.device_token != nullptr ? 1 : static_cast<std::int32_t>(chunk.tokens.size());
}

}  // namespace

struct SimulatedModel::State {
  SimulatedOptions options;
  std::unique_ptr<simulated::Backend> backend;
  std::unordered_map<SequenceId, Cache> caches;
  std::vector<std::int32_t> free_slots;
  std::int64_t reserved_tokens = 0;
  std::vector<std::int32_t> batch_slots;
  std::int64_t pass_count = 0;
  std::deque<SimulatedPass> passes;

  /// Null if there is no room.
  Cache* reserve(SequenceId sequence, std::int32_t length) {
    auto found = caches.find(sequence);
    const bool is_new = found == caches.end();
    const std::int32_t growth = std::max(0, length - (is_new ? 0 : found->second.reserved));
    if (growth > options.kv_tokens - reserved_tokens || (is_new && free_slots.empty())) {
      return nullptr;
    }
    if (is_new) {
      found = caches.emplace(sequence, Cache{free_slots.back()}).first;
      free_slots.pop_back();
    }
    found->second.reserved += growth;
    reserved_tokens += growth;
    return &found->second;
  }
};

Result<std::unique_ptr<SimulatedModel>> SimulatedModel::create(const SimulatedOptions& options) {
  if (Status status = check(options); !status.ok()) return status;
  auto state = std::make_unique<State>();
  state->options = options;
  if (options.cuda_device) {
    auto backend = simulated::make_cuda_backend(options);
    if (!backend.ok()) return backend.status();
    state->backend = std::move(*backend);
  } else {
    state->backend = simulated::make_cpu_backend(options);
  }
  state->free_slots.resize(options.max_sequences);
  std::iota(state->free_slots.begin(), state->free_slots.end(), 0);
  return std::unique_ptr<SimulatedModel>(new SimulatedModel(std::move(state)));
}

SimulatedModel::SimulatedModel(std::unique_ptr<State> state) : state_(std::move(state)) {}
SimulatedModel::~SimulatedModel() = default;

Result<Logits> SimulatedModel::forward(const Batch& batch) {
  State& state = *state_;
  if (batch.chunks.empty() || std::ssize(batch.chunks) > state.options.max_sequences) {
    return Status{Code::invalid_argument, "chunks: must number from 1 to max_sequences"};
  }
  SimulatedPass pass;
  state.batch_slots.clear();
  for (const Chunk& chunk : batch.chunks) {
    const std::int32_t length = length_of(chunk);
    if (length == 0) return Status{Code::invalid_argument, "tokens: a chunk needs at least one"};
    Cache* cache = state.reserve(chunk.sequence, chunk.position + length);
    if (cache == nullptr) return Status{Code::busy, "the simulated KV cache is full"};
    if (chunk.position != cache->length) {
      return Status{Code::invalid_argument, "position: " + std::to_string(chunk.position) +
                                                " does not continue a sequence of " +
                                                std::to_string(cache->length) + " tokens"};
    }
    cache->length += length;
    state.batch_slots.push_back(cache->slot);
    pass.tokens += length;
    pass.rows += chunk.wants_logits ? 1 : 0;
  }
  Result<Logits> logits = state.backend->run(batch.chunks, state.batch_slots, state.pass_count);
  if (!logits.ok()) return logits;
  ++state.pass_count;
  state.passes.push_back(pass);
  if (std::ssize(state.passes) > simulated::logged_passes) state.passes.pop_front();
  return logits;
}

void SimulatedModel::release(SequenceId sequence) {
  const auto found = state_->caches.find(sequence);
  if (found == state_->caches.end()) return;
  state_->reserved_tokens -= found->second.reserved;
  state_->free_slots.push_back(found->second.slot);
  state_->caches.erase(found);
}

bool SimulatedModel::reserve(SequenceId sequence, std::int32_t length) {
  return state_->reserve(sequence, length) != nullptr;
}

Status SimulatedModel::fork(SequenceId from, SequenceId to) {
  const auto found = state_->caches.find(from);
  if (found == state_->caches.end()) return {Code::not_found, "from: no such sequence"};
  if (state_->caches.contains(to)) return {Code::invalid_argument, "to: the sequence is not new"};
  const Cache parent = found->second;
  Cache* child = state_->reserve(to, parent.length);
  if (child == nullptr) return {Code::busy, "the simulated KV cache is full"};
  child->length = parent.length;
  Status status = state_->backend->copy_slot(parent.slot, child->slot);
  if (!status.ok()) release(to);
  return status;
}

Token* SimulatedModel::device_tokens(std::int32_t count) {
  return state_->backend->device_tokens(count);
}

Vocabulary SimulatedModel::vocabulary() const {
  const std::int32_t size = state_->options.vocabulary_size;
  return {.size = size, .text = simulated::make_words(size)};
}

std::int32_t SimulatedModel::live_sequences() const {
  return static_cast<std::int32_t>(state_->caches.size());
}

Result<std::vector<SimulatedPass>> SimulatedModel::take_passes() {
  std::vector<SimulatedPass> passes(state_->passes.begin(), state_->passes.end());
  state_->passes.clear();
  const std::int64_t first = state_->pass_count - std::ssize(passes);
  if (Status status = state_->backend->read_times(first, passes); !status.ok()) return status;
  return passes;
}

}  // namespace tombola
