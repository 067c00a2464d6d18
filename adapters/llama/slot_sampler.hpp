#pragma once

#include <llama.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/cpu/buffer.hpp"
#include "tombola/sampler.hpp"

namespace tombola::llama {

/// What the samplers of one `LlamaSamplers` share. All is used under `mutex`.
struct SamplerPool {
  SamplerPool(Sampler made, const Vocabulary& vocabulary)
      : sampler(std::move(made)), size(vocabulary.size), end_tokens(vocabulary.end_tokens) {
    row.reserve(size);
    probabilities.reserve(size);
  }

  std::mutex mutex;
  Sampler sampler;
  std::int32_t size;  ///< Of the vocabulary.
  std::vector<Token> end_tokens;
  std::vector<Token> suppressed_tokens;
  kernels::Buffer<float> row;  ///< Candidates, put back in the order of the vocabulary.
  kernels::Buffer<float> probabilities;
  std::vector<Event> events;
};

/// The state of one `llama_sampler`. Hosts keep a sampler past an end token, as in a chat, so it is
/// a series of turns. Each is a sequence whose prompt is all that came before. The caller holds the
/// pool's mutex.
class SlotSampler {
 public:
  SlotSampler(std::shared_ptr<SamplerPool> pool, Params params, std::vector<Token> prompt);

  const std::shared_ptr<SamplerPool>& pool() const { return pool_; }
  const Event& event() const { return event_; }

  /// Opens the turn's sequence, at the point that the turn has reached.
  Result<Admission> open();
  void close() noexcept;

  /// The turn's sequence, which is opened if need be.
  Result<SequenceId> sequence();

  /// Leaves the survivors with their logits and probabilities. The choice is first, and selected.
  void apply(llama_token_data_array& candidates) noexcept;
  void accept(Token token) noexcept;
  void reset() noexcept;

  /// Takes in the event of a step that committed. Its host sees the event, so no end token is owed.
  void note_sampled(const Event& event);

  /// Whether a draw is waiting for `accept`.
  bool has_drawn() const { return progress_.draws > 0; }

  /// Takes in the event of a first draw that committed nothing, as if `apply` had made it.
  void note_drawn(Event event);

  /// Goes back to just before that draw, whether or not one token was accepted since.
  bool undo_draw();

  /// Gives a fresh copy a sequence of its own.
  void part_from_original();

 private:
  struct Progress {
    std::size_t prompt_size = 0;  ///< The rest of `tokens_` is this turn's output.
    std::int32_t turn = 0;        ///< The sample index, so that each turn has new random numbers.
    bool generating = false;
    std::uint32_t draws = 0;  ///< Since the last accepted token.
    /// The last turn ended without an end token, the only end that a stock loop would notice.
    Finish owed_end = Finish::none;
    std::optional<Steering> steering;
  };

  Event draw(llama_token_data_array& candidates);
  void commit(Token token);
  void record(const Event& event);
  bool is_end(Token token) const;
  llama_token_data* best_end(const llama_token_data_array& candidates) const;

  std::shared_ptr<SamplerPool> pool_;
  Params params_;
  std::optional<std::uint64_t> given_seed_;
  std::vector<Token> tokens_;
  std::size_t given_prompt_size_;
  Progress progress_;
  std::optional<SequenceId> sequence_;
  Event event_;
};

}  // namespace tombola::llama
