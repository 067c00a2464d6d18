#pragma once

// What the host side of the CUDA back end and its kernels share.

#include <cuda_runtime_api.h>

#include "kernels/draw_input.hpp"
#include "kernels/edit.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels::cuda {

/// A sequence's edits: a dense table, whose entries count only where their bit is set. So a slot is
/// cleared by clearing its bits.
struct Slot {
  std::uint32_t* marked = nullptr;
  Edit* table = nullptr;
};

/// Where a row's edited logits come from.
struct RowSource {
  const void* logits = nullptr;
  const std::uint32_t* mask = nullptr;
  Slot slot;
  EditRule rule;
  std::int32_t size = 0;
  DType dtype = DType::f32;

  TOMBOLA_SHARED bool is_unedited() const {
    return mask == nullptr && slot.marked == nullptr && !rule.only_allowed;
  }
};

/// The pass that reads the whole row.
struct ScanOrders {
  RowSource row;
  Weigher weigher{.scale = 0};  ///< With a scale, the scan weighs the blocks too.
  bool defers_edits = false;    ///< The maxima are then upper bounds.

  static TOMBOLA_SHARED ScanOrders make(const RowSource& row, const Opening& opening) {
    ScanOrders scan{row};
    if (!opening.edited) scan.row = {.logits = row.logits, .size = row.size, .dtype = row.dtype};
    if (opening.mass_scale != 0) scan.weigher = Weigher::make(0, opening.mass_scale);
    // Edits that only lower logits can wait until the few tokens that matter have been found.
    scan.defers_edits = scan.row.slot.marked != nullptr && opening.mass_scale == 0 &&
                        !row.rule.may_raise && !row.rule.only_allowed;
    return scan;
  }
};

inline constexpr std::int32_t enough_for_most_nuclei = 40;

/// How many of the best unedited tokens to list, as some will turn out to be penalised.
TOMBOLA_SHARED std::int32_t count_before_edits(std::int32_t count) { return count + count / 2 + 8; }

/// What the crew does after the first scan, without being asked.
struct Shortcut {
  bool taken = false;
  bool weighs = false;     ///< It finds the row's mass, and the block that a plain draw falls in.
  std::int32_t count = 0;  ///< It lists about this many tokens,
  float gap = 1;           ///< or, if this is not positive, those that close to the best.

  TOMBOLA_SHARED bool lists() const { return count > 0 || gap <= 0; }
};

struct Changes {
  const EditChange* list = nullptr;  ///< Pinned.
  std::int32_t count = 0;
};

/// A row as the draw kernel reads it. The first rows of chains come first, in a step's array.
struct alignas(16) RowOrders {
  static constexpr std::int32_t end_of_chain = -1;

  ScanOrders scan;  ///< The first, which starts before the stages ask for it.
  Shortcut shortcut;
  DrawInput input;
  DrawResult* result = nullptr;  ///< Pinned, as is `top`.
  TokenLogprob* top = nullptr;
  Token* token_out = nullptr;
  Changes changes;  ///< The upload makes those of a chain's first row, and the draw the others.
  std::int32_t next = end_of_chain;
};

/// A row as the host stages it, in pinned memory.
struct StagedRow {
  RowOrders orders;
  const std::uint32_t* mask = nullptr;  ///< If set, it is copied to `orders.scan.row.mask`.
  bool clear_slot = false;
};

/// The step that the device works on. Its address never changes, so a CUDA graph can hold it.
struct StepOnDevice {
  RowOrders* rows = nullptr;
  std::int32_t* chain_count = nullptr;
  /// Row summaries, one for each cluster, if they are too large for shared memory.
  std::byte* summaries = nullptr;
  std::int32_t vocabulary_size = 0;
};

inline constexpr int largest_cluster = 16;

TOMBOLA_SHARED std::int32_t mask_words(std::int32_t vocabulary_size) {
  return (vocabulary_size + 31) / 32;
}

/// The device memory that each cluster needs for `StepOnDevice::summaries`; usually none.
/// This and the functions below work on the current device.
std::size_t summary_overflow_bytes(std::int32_t vocabulary_size);

/// Loads the kernels, so that no step waits for that.
cudaError_t prepare_draw(bool clusters);
cudaError_t prepare_edits();

/// How many clusters of this many thread blocks run at once; 0 if none can.
int resident_clusters(const StepOnDevice& step, int cluster_size);

cudaError_t launch_upload(const StepOnDevice& step, const StagedRow* rows, std::int32_t row_count,
                          std::int32_t chain_count, cudaStream_t stream);
cudaError_t launch_draw(const StepOnDevice& step, int clusters, int cluster_size,
                        cudaStream_t stream);
cudaError_t launch_edit_in_place(const StepOnDevice& step, std::int32_t row_count,
                                 cudaStream_t stream);

}  // namespace tombola::kernels::cuda
