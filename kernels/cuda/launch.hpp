#pragma once

// What the host side of the CUDA back end and its kernels share.

#include <cuda_runtime_api.h>

#include <array>

#include "kernels/stages/draw_input.hpp"
#include "kernels/stages/edit.hpp"
#include "protocol/mask.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels::cuda {

/// A sequence's edits: a dense table, whose entries count only where their bit is set. So a slot is
/// cleared by clearing its bits.
struct EditSlot {
  std::uint32_t* marked = nullptr;
  Edit* table = nullptr;
};

TOMBOLA_SHARED bool is_aligned(const void* logits) {
  return reinterpret_cast<std::uintptr_t>(logits) % 16 == 0;
}

/// Where a row's edited logits come from.
struct RowSource {
  const void* logits = nullptr;
  const std::uint32_t* mask = nullptr;
  EditSlot slot;
  EditRule rule;
  std::int32_t size = 0;
  DType dtype = DType::f32;

  TOMBOLA_SHARED bool is_unedited() const {
    return mask == nullptr && slot.marked == nullptr && !rule.only_allowed;
  }
};

/// The scan keeps the maximum of every group of ids, so later passes can skip most of the row.
inline constexpr int group_size = 32;
/// The most candidates that a row lists.
inline constexpr int list_capacity = 4096;

/// The tokens in a warp tile, which is what a warp scans at once.
inline constexpr int tile_size = 4 * block_size;

/// The most blocks that a scan can weigh twice (`ScanDescriptor::weighs_raw`).
inline constexpr int most_raw_blocks = 1080;

/// What the scan needs to start loading a row, kept small so that one load fetches it.
struct alignas(16) PlainScan {
  const void* logits = nullptr;
  std::int32_t size =
      0;  ///< 0 unless the row is plain: in whole aligned vectors, and scanned as it is.
  std::int32_t row_size = 0;
  float scale = 0;   ///< If not 0, the scan weighs the blocks too.
  float lowest = 0;  ///< As in `Weigher`.
  DType dtype = DType::f32;
};

/// Describes the scan: the pass that reads the whole row.
struct ScanDescriptor {
  PlainScan plain;
  RowSource row;
  bool defers_edits = false;  ///< The maxima are then upper bounds.
  bool in_vectors = false;    ///< The row is whole, aligned vectors.
  /// Whether the scan also weighs the row at temperature 1, for raw logprobs. It is then unedited.
  bool weighs_raw = false;

  static TOMBOLA_SHARED ScanDescriptor make(const RowSource& source, const Opening& opening,
                                            bool may_defer) {
    ScanDescriptor scan;
    RowSource& row = scan.row;
    row = source;
    if (!opening.edited) {
      row.mask = nullptr;
      row.slot = {};
      row.rule = {};
    }
    // Edits that only lower logits can wait until the few tokens that matter have been found.
    const bool only_lowers = !row.rule.may_raise && !row.rule.only_allowed;
    scan.defers_edits =
        may_defer && row.slot.marked != nullptr && opening.mass_scale == 0 && only_lowers;
    scan.in_vectors = is_aligned(row.logits) && row.size % 8 == 0;
    scan.plain.logits = row.logits;
    scan.plain.row_size = row.size;
    scan.plain.dtype = row.dtype;
    if (scan.in_vectors && row.mask == nullptr && !scan.applies_edits()) scan.plain.size = row.size;
    if (opening.mass_scale != 0) {
      scan.plain.scale = opening.mass_scale;
      scan.plain.lowest = Weigher::make(0, opening.mass_scale).lowest;
    }
    return scan;
  }

  TOMBOLA_SHARED bool applies_edits() const { return row.slot.marked != nullptr && !defers_edits; }

  TOMBOLA_SHARED Weigher weigher(float top) const { return {top, plain.scale, plain.lowest}; }
};

/// The common stages in the orders that engines run them.
inline constexpr std::array usual_stages{Stage::temperature, Stage::min_p, Stage::top_k,
                                         Stage::top_p,       Stage::min_p, Stage::temperature};

/// The plan of a row's fast path: the work that follows its first scan at once, without waiting for
/// the stages to ask for it.
struct alignas(16) FastPath {
  enum class Kind : std::uint8_t {
    none,
    best_token,  ///< The token of a greedy row.
    mass,        ///< The row's mass.
    plain_draw,  ///< That, and the token, since no stage cuts the row.
    plain_race,  ///< The token of such a row by the gumbel draw.
count, ///< A list of about `count` of the best tokens.
    gap,         ///< A list of those within `bound` of the best.
    nucleus,     ///< The row's mass, and a list that leaves out at most `bound` of it and has about
                 ///< `count` tokens or more.
  };

  Kind kind = Kind::none;
  /// Whether the token is drawn plainly after some of `usual_stages`, and a bit for each of those.
  bool is_usual = false;
  std::uint8_t stages = 0;
  std::int32_t count = 0;
  float bound = 0;
  std::int32_t most_groups = 0;  ///< About as many as hold the tokens of a nearly full list.
};

struct Changes {
  const EditChange* list = nullptr;  ///< Pinned.
  std::int32_t count = 0;
};

/// A row as the draw kernel reads it. The first rows of chains come first, in a step's array.
struct RowDescriptor {
  static constexpr std::int32_t end_of_chain = -1;

  ScanDescriptor scan;  ///< The first, which starts before the stages ask for it.
  FastPath fast_path;
  DrawInput input;
  DrawResult* result = nullptr;  ///< Pinned, as is `top`.
  TokenLogprob* top = nullptr;
  Token* token_out = nullptr;
  Changes changes;  ///< The upload makes those of a chain's first row, and the draw the others.
  std::int32_t next = end_of_chain;
};

/// A row as the host stages it, in pinned memory.
struct StagedRow {
  RowDescriptor descriptor;
  const std::uint32_t* mask = nullptr;  ///< If set, it is copied to `descriptor.scan.row.mask`.
  bool clear_slot = false;
};

/// The step that the device works on. Its address never changes, so a CUDA graph can hold it.
struct StepOnDevice {
  RowDescriptor* rows = nullptr;
  std::int32_t* chain_count = nullptr;
  /// Row summaries, one for each cluster, if they are too large for shared memory.
  std::byte* summaries = nullptr;
  std::int32_t vocabulary_size = 0;
};

inline constexpr int largest_cluster = 8;

/// The device memory that each cluster needs for `StepOnDevice::summaries`; usually none.
/// This and the functions below work on the current device.
std::size_t summary_overflow_bytes(std::int32_t vocabulary_size);

/// Loads the kernels, so that no step waits for that.
cudaError_t prepare_draw();
cudaError_t prepare_edits();

/// How many clusters of this size run at once with a multiprocessor for each CTA.
int resident_clusters(const StepOnDevice& step, int cluster_size);

cudaError_t launch_upload(const StepOnDevice& step, const StagedRow* rows, std::int32_t row_count,
                          std::int32_t chain_count, cudaStream_t stream);
cudaError_t launch_draw(const StepOnDevice& step, int clusters, int cluster_size,
                        cudaStream_t stream);
cudaError_t launch_edit_in_place(const StepOnDevice& step, std::int32_t row_count,
                                 cudaStream_t stream);

}  // namespace tombola::kernels::cuda
