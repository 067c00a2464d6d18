#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tombola/logits.hpp"

namespace tombola::bench {

/// A cell's batch is in device memory several times over, and each copy, a lane, is drawn once per
/// replay. So no launch finds its logits in L2.
struct Layout {
  /// How many different requests there are. Rows go through them in turn, lane after lane.
  static constexpr std::int32_t max_requests = 256;

  std::int32_t vocabulary = 0;
  std::int32_t batch = 0;   ///< Sequences.
  std::int32_t drafts = 0;  ///< For each sequence.

  /// Short launches need more company to be timed well. Lane 0 only warms the code up.
  std::int32_t lanes() const { return 1 + std::clamp(64 / batch, 2, 16); }
  std::int32_t rows() const { return batch * (drafts + 1); }
  std::size_t all_rows() const { return static_cast<std::size_t>(lanes()) * rows(); }
  std::size_t first_row(std::int32_t lane) const { return static_cast<std::size_t>(lane) * rows(); }
  std::size_t logits_per_lane() const { return static_cast<std::size_t>(rows()) * vocabulary; }

  std::int32_t requests() const { return std::min(lanes() * batch, max_requests); }
  std::int32_t request(std::int32_t lane, std::int32_t sequence) const {
    return (lane * batch + sequence) % max_requests;
  }
};

/// The lanes' logits, back to back in device memory.
struct LaneLogits {
  Layout layout;
  DType dtype = DType::f32;
  std::byte* data = nullptr;

  std::size_t bytes_per_lane() const { return layout.logits_per_lane() * size_in_bytes(dtype); }
  std::byte* of(std::int32_t lane) const { return data + lane * bytes_per_lane(); }
};

}  // namespace tombola::bench
