#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tombola/event.hpp"
#include "tombola/params.hpp"
#include "tombola/runtime.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct llama_context;
struct llama_sampler;
struct llama_vocab;
// NOLINTEND(readability-identifier-naming)

namespace tombola {

namespace llama {
struct SamplerPool;
}  // namespace llama

/// A new `llama_sampler`.
struct LlamaSampler {
  /// Yours, for `llama_sampler_free` or for the end of a chain. It may outlive its maker.
  llama_sampler* sampler = nullptr;
  std::uint64_t seed = 0;
  std::vector<std::string> warnings;
};

/// One sampler's part in a decode.
struct LlamaSlot {
  llama_sampler* sampler = nullptr;  ///< From `LlamaSamplers::make` or a clone, and not a chain.
  std::int32_t index = -1;           ///< As for `llama_get_logits_ith`.
};

/// Makes `llama_sampler`s that each replace a whole chain, for a host that runs llama.cpp itself.
/// Any thread may use it. Each sampler is used by one thread at a time, and their calls take turns.
class LlamaSamplers {
 public:
  /// The vocabulary is copied. Up to `max_samplers` can be generating at once.
  static Result<LlamaSamplers> create(const Runtime& runtime, const llama_vocab* vocab,
                                      std::int32_t max_samplers = 256);

  /// The prompt is read beside the prefill. Tokens accepted before the first draw are added to it.
  Result<LlamaSampler> make(Params params, std::vector<Token> prompt = {});

  /// Draws and accepts a token for each slot, and replaces `events` with one for each, in order.
  /// The context's logits are read where they are. A failed status means that nothing was drawn; a
  /// slot's own failure is in its event.
  Status sample(llama_context* context, std::span<const LlamaSlot> slots,
                std::vector<Event>& events);

 private:
  explicit LlamaSamplers(std::shared_ptr<llama::SamplerPool> pool);
  std::shared_ptr<llama::SamplerPool> pool_;
};

/// What llama.cpp's interface has no room for: the text, logprobs, finish or failure of the token
/// that the sampler last drew and accepted. Valid until the sampler's next call. Null if the
/// sampler is not one of ours.
const Event* last_event(const llama_sampler* sampler);

}  // namespace tombola
