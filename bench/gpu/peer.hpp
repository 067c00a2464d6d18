#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/gpu/layout.hpp"
#include "bench/gpu/stopwatch.hpp"
#include "tombola/params.hpp"

namespace tombola::bench {

/// The peer's side of the cells of one layout.
class Peer {
 public:
  /// Null if this build has no peer.
  static std::unique_ptr<Peer> create(Layout layout, cudaStream_t stream);

  virtual ~Peer() = default;

  virtual std::string name() const = 0;

  /// Every plausible route from these logits to `tokens()`, for one of the cases without history.
  /// There is none for a vocabulary that it was not built for.
  virtual std::vector<Route> routes(const Params& params, const LaneLogits& logits) = 0;

  /// One for each row of each lane.
  virtual DeviceArray<Token>& tokens() = 0;
};

}  // namespace tombola::bench
