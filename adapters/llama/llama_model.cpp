#include "tombola/llama_model.hpp"

#include <exception>
#include <span>
#include <utility>

#include "adapters/llama/candidates.hpp"
#include "adapters/llama/loaded_model.hpp"
#include "adapters/llama/log.hpp"
#include "adapters/llama/slots.hpp"
#include "adapters/llama/text.hpp"

namespace tombola {

using llama::Slot;

struct LlamaModel::State {
  explicit State(llama::LoadedModel opened)
      : loaded(std::move(opened)),
        vocab(llama_model_get_vocab(loaded.model.get())),
        memory(llama_get_memory(loaded.context.get())),
        vocabulary(llama::read_vocabulary(vocab)),
        slots(loaded.max_sequences, loaded.cache_tokens),
        batch(llama_batch_init(loaded.max_batch_tokens, 0, 1)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { llama_batch_free(batch); }

  Status no_room() const {
    return {Code::busy, "the KV cache is full: it holds " + std::to_string(loaded.cache_tokens) +
                            " tokens of " + std::to_string(loaded.max_sequences) + " sequences"};
  }

  Status add(const Chunk& chunk, bool every_token) {
    const auto count = std::ssize(chunk.tokens);
    if (count == 0) return {Code::invalid_argument, "tokens: a chunk needs at least one"};
    if (count > loaded.max_batch_tokens - batch.n_tokens) {
      return {Code::invalid_argument,
              "tokens: a batch holds at most " + std::to_string(loaded.max_batch_tokens)};
    }
    const Slot* const known = slots.find(chunk.sequence);
    if (const std::int32_t next = known != nullptr ? known->length : 0; chunk.position != next) {
      return {Code::invalid_argument, "position: the sequence goes on at " + std::to_string(next) +
                                          ", not " + std::to_string(chunk.position)};
    }
    const auto end = static_cast<std::int32_t>(chunk.position + count);
    if (end > loaded.context_tokens) {
      return {Code::invalid_argument, "tokens: the sequence outgrows the context of " +
                                          std::to_string(loaded.context_tokens) + " tokens"};
    }
    const Slot* const slot = slots.reserve(chunk.sequence, end);
    if (slot == nullptr) return no_room();

    std::int32_t position = chunk.position;
    for (const Token token : chunk.tokens) {
      const std::int32_t i = batch.n_tokens++;
      batch.token[i] = token;
      batch.pos[i] = position++;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = slot->id;
      batch.logits[i] = every_token || (chunk.wants_logits && position == end) ? 1 : 0;
    }
    return {};
  }

  Status decode() const {
    llama::clear_logged_error();
    try {
      const std::int32_t code = llama_decode(loaded.context.get(), batch);
      if (code == 0) return {};
      return llama::failure(Code::host_error, "llama_decode returned " + std::to_string(code));
    } catch (const std::exception& error) {
      return {Code::host_error, std::string("llama_decode threw: ") + error.what()};
    }
  }

  Result<Logits> forward(std::span<const Chunk> chunks, bool every_token) {
    batch.n_tokens = 0;
    rows.clear();
    if (chunks.empty()) return Logits{};
    for (const Chunk& chunk : chunks) {
      if (Status status = add(chunk, every_token); !status.ok()) return status;
    }
    const Status status = decode();
    for (const Chunk& chunk : chunks) {
      Slot& slot = *slots.find(chunk.sequence);
      if (status.ok()) {
        slot.length += static_cast<std::int32_t>(chunk.tokens.size());
      } else {
        llama_memory_seq_rm(memory, slot.id, slot.length, -1);
      }
    }
    if (!status.ok()) return status;

    // Fetching a pointer synchronises and may reorder the rows, so no other thread may do it.
    for (std::int32_t i = 0; i < batch.n_tokens; ++i) {
      if (batch.logits[i] == 0) continue;
      float* const row = llama_get_logits_ith(loaded.context.get(), i);
      for (const Token token : loaded.suppressed_tokens) row[token] = llama::masked;
      rows.push_back(row);
    }
    return Logits{.row_pointers = rows};
  }

  llama::LoadedModel loaded;
  const llama_vocab* vocab;
  llama_memory_t memory;
  Vocabulary vocabulary;
  llama::Slots slots;
  llama_batch batch;
  std::vector<const void*> rows;
};

Result<std::unique_ptr<LlamaModel>> LlamaModel::load(const LlamaOptions& options) {
  Result<llama::LoadedModel> loaded = llama::load_model(options);
  if (!loaded.ok()) return loaded.status();
  return std::unique_ptr<LlamaModel>(new LlamaModel(std::make_unique<State>(*std::move(loaded))));
}

LlamaModel::LlamaModel(std::unique_ptr<State> state) : state_(std::move(state)) {}

LlamaModel::~LlamaModel() = default;

const Vocabulary& LlamaModel::vocabulary() const { return state_->vocabulary; }

const llama_vocab* LlamaModel::native_vocabulary() const { return state_->vocab; }

GeneratorOptions LlamaModel::generator_options() const {
  const llama::LoadedModel& loaded = state_->loaded;
  return {.vocabulary = state_->vocabulary,
          .max_batch_sequences = loaded.max_sequences,
          .max_batch_tokens = loaded.max_batch_tokens,
          .max_context_tokens = loaded.context_tokens};
}

Result<std::vector<Token>> LlamaModel::tokenize(std::string_view text) const {
  return llama::tokenize(state_->vocab, text);
}

Result<std::vector<Token>> LlamaModel::tokenize_chat(std::string_view message) const {
  const auto prompt = llama::apply_chat_template(state_->loaded.model.get(), message);
  if (!prompt.ok()) return prompt.status();
  return tokenize(*prompt);
}

Result<Logits> LlamaModel::forward(const Batch& batch) {
  return state_->forward(batch.chunks, false);
}

Result<Logits> LlamaModel::forward_every_token(const Chunk& chunk) {
  return state_->forward({&chunk, 1}, true);
}

Status LlamaModel::truncate(SequenceId sequence, std::int32_t length) {
  Slot* const slot = state_->slots.find(sequence);
  if (slot == nullptr) return {Code::not_found, "sequence: it has no KV cache"};
  if (length < 0 || length > slot->length) {
    return {Code::invalid_argument, "length: must be from 0 to " + std::to_string(slot->length)};
  }
  if (!llama_memory_seq_rm(state_->memory, slot->id, length, -1)) {
    return {Code::host_error, "this model cannot forget part of a sequence"};
  }
  slot->length = length;
  return {};
}

void LlamaModel::release(SequenceId sequence) {
  if (const Slot* const slot = state_->slots.find(sequence)) {
    llama_memory_seq_rm(state_->memory, slot->id, -1, -1);
    state_->slots.release(sequence);
  }
}

bool LlamaModel::reserve(SequenceId sequence, std::int32_t length) {
  return length >= 0 && state_->slots.reserve(sequence, length) != nullptr;
}

Status LlamaModel::fork(SequenceId from, SequenceId to) {
  const Slot* const parent = state_->slots.find(from);
  if (parent == nullptr) return {Code::not_found, "from: the sequence has no KV cache"};
  if (from == to) return {};
  Slot* const child = state_->slots.reserve(to, parent->reserved);
  if (child == nullptr) return state_->no_room();
  llama_memory_seq_rm(state_->memory, child->id, -1, -1);
  llama_memory_seq_cp(state_->memory, parent->id, child->id, -1, -1);
  child->length = parent->length;
  return {};
}

}  // namespace tombola
