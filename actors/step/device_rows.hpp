#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "actors/step/slot.hpp"
#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::actors {

/// Whether the row asks for more logprobs than a device can rank. The device still draws its
/// token, but its event comes from a second draw, by a sampler actor, on a copy of the row.
bool needs_host_draw(const Slot& slot);

/// Builds the rows of one listed step. Its buffers are reused from step to step.
class DeviceRows {
 public:
  explicit DeviceRows(std::int32_t vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  void clear();
  std::size_t size() const { return rows_.size(); }
  std::size_t download_count() const { return downloads_.size(); }

  /// Adds each position of the slot's row. The sequence is live, and its processor has made the
  /// masks. If this throws, nothing is added.
  void add(Slot& slot, Token* tokens_out, bool draws);

  /// Adds a row that only fails, so that the device writes its 0 in stream order.
  void add_failing(Token* token_out) { add_plain({.tokens_out = token_out}); }

  void add_plain(const kernels::DeviceRow& row);

  /// Gives the step its rows and downloads, which are valid until the next call.
  void finish(kernels::DeviceStep& step);

  /// Turns the slot's row into one in host memory, from the downloads that `add` asked for.
  void take_downloads(Slot& slot, const kernels::DeviceBackend& backend,
                      kernels::DeviceBackend::Ticket ticket, std::int32_t first) const;

 private:
  static constexpr std::ptrdiff_t no_mask = -1;

  void add_position(Slot& slot, std::size_t position, Token* tokens_out, bool commits);

  std::int32_t vocabulary_size_;
  std::vector<kernels::DeviceRow> rows_;
  std::vector<std::ptrdiff_t> mask_places_;  ///< In `masks_`, which may move while rows are added.
  std::vector<std::int32_t> masks_;
  std::vector<kernels::DeviceSpan> downloads_;
};

}  // namespace tombola::actors
