#pragma once

#include <llama.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "adapters/llama/slot_sampler.hpp"

namespace tombola::llama::server {

/// Guards all samplers, models and decodes. The server samples on one thread, so nothing waits.
std::mutex& mutex();

/// What the samplers of one model share.
struct Model {
  Vocabulary vocabulary;
  std::shared_ptr<SamplerPool> pool;
  std::int64_t draws_in_place = 0;
  std::int64_t calls_in_place = 0;
  std::int64_t draws_from_arrays = 0;
};

/// A row of logits. Decodes are numbered, since the next one overwrites the row.
struct Place {
  llama_context* context = nullptr;
  std::uint64_t decode = 0;
  std::int32_t index = 0;

  bool operator==(const Place&) const = default;
};

/// The state of the `llama_sampler` that ends a request's chain. It works as any other does, on the
/// array of candidates. If nothing else needs that array, it is drawn *in place*: from the row.
struct ServerSampler {
  struct Ahead {
    Place place;
    Event event;
  };
  struct Last {
    Place place;
    std::optional<Token> accepted;
  };

  std::shared_ptr<Model> model;
  SlotSampler slot;
  bool in_place = false;
  /// A draw that was made along with another sampler's, and that the server has yet to ask for.
  std::optional<Ahead> ahead;
  /// The latest draw, if it was in place.
  std::optional<Last> last;
};

llama_sampler* make_sampler(ServerSampler state);

/// The state of the chain's last sampler, or null if that is not ours.
ServerSampler* state_at_end_of(llama_sampler* chain);

}  // namespace tombola::llama::server
