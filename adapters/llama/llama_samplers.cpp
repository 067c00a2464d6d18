#include "tombola/llama_samplers.hpp"

#include <llama-cpp.h>

#include <string>

#include "adapters/llama/candidates.hpp"
#include "adapters/llama/slot_sampler.hpp"
#include "adapters/llama/suppressed.hpp"
#include "adapters/llama/text.hpp"
#include "protocol/failure.hpp"

namespace tombola {
namespace {

using llama::SlotSampler;

SlotSampler& state_of(const llama_sampler* sampler) {
  return *static_cast<SlotSampler*>(sampler->ctx);
}

template <auto Method, class... Arguments>
void locked(llama_sampler* sampler, Arguments&&... arguments) {
  SlotSampler& state = state_of(sampler);
  const std::lock_guard lock(state.pool()->mutex);
  (state.*Method)(std::forward<Arguments>(arguments)...);
}

/// Like llama.cpp's own, it throws if there is no memory: a chain cannot take a null.
llama_sampler* clone(const llama_sampler* original) {
  auto state = std::make_unique<SlotSampler>(state_of(original));
  llama_sampler* const copy = llama_sampler_init(original->iface, nullptr);
  copy->ctx = state.release();
  locked<&SlotSampler::part_from_original>(copy);
  return copy;
}

llama_sampler_i callbacks{
    .name = [](const llama_sampler*) { return "tombola"; },
    .accept = [](llama_sampler* sampler,
                 Token token) { locked<&SlotSampler::accept>(sampler, token); },
    .apply =
        [](llama_sampler* sampler, llama_token_data_array* candidates) {
          locked<&SlotSampler::apply>(sampler, *candidates);
          // A later sampler works from the logits, and must not make another choice.
          for (std::size_t i = 1; i < candidates->size; ++i)
            candidates->data[i].logit = llama::masked;
        },
    .reset = locked<&SlotSampler::reset>,
    .clone = clone,
    .free =
        [](llama_sampler* sampler) {
          locked<&SlotSampler::close>(sampler);
          delete &state_of(sampler);
        },
};

bool is_ours(const llama_sampler* sampler) {
  return sampler != nullptr && sampler->iface == &callbacks;
}

/// Each slot's row of logits.
Result<std::vector<const void*>> find_rows(const llama::SamplerPool& pool, llama_context* context,
                                           std::span<const LlamaSlot> slots) {
  if (context == nullptr) return invalid("context: is null");
  const llama_vocab* vocab = llama_model_get_vocab(llama_get_model(context));
  if (llama_vocab_n_tokens(vocab) != pool.size) {
    return invalid("context: its model has another vocabulary");
  }
  std::vector<const void*> rows;
  rows.reserve(slots.size());
  for (const LlamaSlot& slot : slots) {
    const auto refusal = [&](const char* reason) {
      return invalid("slots: entry " + std::to_string(rows.size()) + reason);
    };
    if (!is_ours(slot.sampler) || state_of(slot.sampler).pool().get() != &pool) {
      return refusal(" has a sampler that was not made here");
    }
    const float* const row = llama_get_logits_ith(context, slot.index);
    if (row == nullptr) return refusal(" has an index for which the decode gave no logits");
    rows.push_back(row);
  }
  return rows;
}

Status sample_slots(llama::SamplerPool& pool, std::span<const LlamaSlot> slots,
                    std::span<const void* const> logits, std::vector<Event>& events) {
  events.resize(slots.size());
  std::vector<Row> rows;
  rows.reserve(slots.size());
  for (std::int32_t i = 0; i < std::ssize(slots); ++i) {
    const Result<SequenceId> sequence = state_of(slots[i].sampler).sequence();
    if (sequence.ok()) {
      rows.push_back({.sequence = *sequence, .index = i});
    } else {
      events[i] = {.finish = Finish::error, .status = sequence.status()};
    }
  }
  const Step step{.logits = {.row_pointers = logits}, .rows = rows};
  if (Status status = pool.sampler.sample(step, pool.events); !status.ok()) return status;
  for (std::size_t i = 0; i < rows.size(); ++i) events[rows[i].index] = std::move(pool.events[i]);
  for (std::size_t i = 0; i < slots.size(); ++i) state_of(slots[i].sampler).note_sampled(events[i]);
  return {};
}

}  // namespace

Result<LlamaSamplers> LlamaSamplers::create(const Runtime& runtime, const llama_vocab* vocab,
                                            std::int32_t max_samplers) {
  return guarded([&]() -> Result<LlamaSamplers> {
    if (vocab == nullptr) return invalid("vocab: is null");
    if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) return invalid("vocab: has no tokens");
    const Vocabulary vocabulary = llama::read_vocabulary(vocab);
    auto sampler =
        Sampler::create(runtime, {.vocabulary = vocabulary, .max_sequences = max_samplers});
    if (!sampler.ok()) return sampler.status();
    auto pool = std::make_shared<llama::SamplerPool>(*std::move(sampler), vocabulary);
    pool->suppressed_tokens = llama::suppressed_tokens(vocab);
    return LlamaSamplers(std::move(pool));
  });
}

LlamaSamplers::LlamaSamplers(std::shared_ptr<llama::SamplerPool> pool) : pool_(std::move(pool)) {}

Result<LlamaSampler> LlamaSamplers::make(Params params, std::vector<Token> prompt) {
  return guarded([&]() -> Result<LlamaSampler> {
    if (params.n != 1) return invalid("n: a llama_sampler is one sequence; make one for each");
    if (params.beam_width != 1) return invalid("beam_width: a llama_sampler is one sequence");
    for (const Token token : pool_->suppressed_tokens) {
      params.logit_bias.push_back({token, llama::masked});
    }
    auto state = std::make_unique<SlotSampler>(pool_, std::move(params), std::move(prompt));
    llama_sampler_ptr sampler(llama_sampler_init(&callbacks, nullptr));
    sampler->ctx = state.release();

    const std::lock_guard lock(pool_->mutex);
    Result<Admission> admission = state_of(sampler.get()).open();
    if (!admission.ok()) return admission.status();
    return LlamaSampler{sampler.release(), admission->seed, std::move(admission->warnings)};
  });
}

Status LlamaSamplers::sample(llama_context* context, std::span<const LlamaSlot> slots,
                             std::vector<Event>& events) {
  Status status = guarded([&] {
    // Finding a row waits for the decode, during which other samplers need not wait.
    const auto logits = find_rows(*pool_, context, slots);
    if (!logits.ok()) return logits.status();
    const std::lock_guard lock(pool_->mutex);
    return sample_slots(*pool_, slots, *logits, events);
  });
  if (!status.ok()) events.clear();
  return status;
}

const Event* last_event(const llama_sampler* sampler) {
  return is_ours(sampler) ? &state_of(sampler).event() : nullptr;
}

}  // namespace tombola
