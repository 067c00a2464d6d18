#pragma once

// The server parses a request and builds its chain as it always does. Watching it call llama.cpp's
// constructors gives the request's settings, with the server's defaults and corrections applied.

#include <llama.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tombola/params.hpp"

namespace tombola::llama::server {

/// A stock sampler that Tombola has a counterpart for.
struct Link {
  /// In the order in which Tombola runs them. `draw` and `greedy` end a chain.
  enum class Kind : std::uint8_t { bias, penalties, dry, stage, draw, greedy };

  Kind kind = Kind::stage;
  std::optional<Stage> stage;  ///< Its name in `Params::samplers`.
  /// Writes the sampler's settings.
  std::function<void(Params&)> set;
  /// If set, `sampler` only holds the place of one that is slow to make, and this makes that one.
  std::function<llama_sampler*()> make_in_full;
  const llama_sampler* sampler = nullptr;
};

/// Notes the samplers that this thread makes while it lives.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Null for a sampler that Tombola has no counterpart for.
  const Link* link_of(const llama_sampler* sampler) const;

  /// Whether a sampler was made to run beside the chain: a grammar, or a reasoning budget.
  bool has_samplers_outside(llama_sampler* chain) const;

  std::vector<Link> links;
  std::vector<const llama_sampler*> made;
};

bool is_recording();

/// It makes samplers of its own the first time, so it comes before a recording.
void learn_argument_order();

/// Adds the link to this thread's recording, if there is one, and returns the sampler.
llama_sampler* recorded(llama_sampler* sampler, Link link);

}  // namespace tombola::llama::server
