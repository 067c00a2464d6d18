#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bench/cell.hpp"
#include "bench/gpu/our_draws.hpp"
#include "bench/gpu/peer.hpp"

namespace tombola::bench {

/// Measures the cells of one layout: ours, the peer's fastest route and the floor, interleaved.
class Rig {
 public:
  /// The stopwatch must be on `stream`, and both must outlive the rig.
  Rig(const Runtime& runtime, Layout layout, cudaStream_t stream, Stopwatch& stopwatch);

  void measure(Cell& cell, RowPool& pool, Rounds rounds);

 private:
  struct Entrant {
    std::string name;
    Contender replay;
    double time_us = 0;
  };

  Contender fastest_read(const LaneLogits& logits);
  std::optional<Entrant> fastest_peer_route(Cell& cell, RowPool& pool, const LaneLogits& logits);

  Layout layout_;
  cudaStream_t stream_;
  Stopwatch& stopwatch_;
  DeviceArray<std::byte> logits_;
  OurDraws ours_;
  std::unique_ptr<Peer> peer_;
};

}  // namespace tombola::bench
