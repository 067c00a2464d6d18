#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "actors/step/sequence_table.hpp"
#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::actors {

/// Builds the rows of one device step. Its buffers are reused from step to step.
class DeviceRows {
 public:
  explicit DeviceRows(std::int32_t vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  void clear();
  std::size_t size() const { return rows_.size(); }

  /// Adds a chain with a row for each position of the slot's row. The sequence is live, and its
  /// processor has made the masks. It is left with the tokens that it had. If this throws, nothing
  /// is added.
  void add(Slot& slot, Token* tokens_out);

  /// Adds a row that bans every token, so that the device writes its 0 in stream order.
  void add_failing(const void* logits, Token* token_out);

  void add_plain(const kernels::DeviceRow& row);

  /// Valid until the next call.
  std::span<const kernels::DeviceRow> finish();

 private:
  /// Where a row's own data lies, since the buffers may move while rows are added.
  struct Extent {
    std::size_t first_change = 0;
    std::size_t change_count = 0;
    std::ptrdiff_t mask = -1;
  };

  void add_chain(Slot& slot, Token* tokens_out);
  void add_position(Slot& slot, std::size_t position, Token* token_out);
  void add_lapsed_edits(const kernels::History& history);

  std::int32_t vocabulary_size_;
  std::vector<kernels::DeviceRow> rows_;
  std::vector<Extent> extents_;
  std::vector<kernels::EditChange> changes_;
  std::vector<std::int32_t> masks_;
};

}  // namespace tombola::actors
