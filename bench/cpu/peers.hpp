#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tombola/request.hpp"

namespace tombola::bench {

/// One sequence in llama.cpp's sampler chain.
struct Peer {
  std::string route;
  /// Fills the candidate array, applies the chain and accepts the token.
  std::function<void(const float* row)> step;
  /// What the last step drew from, in no order.
  std::function<std::vector<float>()> probabilities;
};

struct Peers {
  std::vector<Peer> routes;  ///< Chains that all give the request's distribution.
  std::string why_none;
};

Peers make_peers(const Request& request, std::int32_t vocabulary_size);

}  // namespace tombola::bench
