#pragma once

// A row of logits as the draw kernel reads it.

#include <array>

#include "kernels/cuda/edit_slot.hpp"
#include "kernels/stages/draw_input.hpp"
#include "protocol/mask.hpp"
#include "tombola/array_step.hpp"

namespace tombola::kernels::cuda {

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
  std::int32_t mask_words = 0;  ///< Tokens past the end of the mask are banned.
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

/// Up to this size, what the scan keeps of a row fits the shared memory of every GPU. Above it,
/// each row needs up to `summary_bytes_bound` of device memory.
inline constexpr std::int32_t largest_shared_vocabulary = 196'608;

constexpr std::size_t summary_bytes_bound(std::int32_t vocabulary_size) {
  return static_cast<std::size_t>(vocabulary_size) * 11 / 64 + 17'500;
}

/// What the scan needs to start loading a row, kept small so that one load fetches it.
struct alignas(16) PlainScan {
  const void* logits = nullptr;
  /// 0 unless the row is plain: in whole aligned vectors, and scanned as it is.
  std::int32_t size = 0;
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
    count,       ///< A list of about `count` of the best tokens.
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

struct PendingTokens;

/// A row's place in its step, and where its result goes. A step has an entry for each sequence,
/// and an entry has a row for each position of its draft.
struct RowReport {
  DrawResult* result = nullptr;  ///< In pinned memory, for a step that makes events.
  TokenLogprob* top = nullptr;
  void* tokens = nullptr;            ///< The entry's, in the host's array.
  PendingTokens* pending = nullptr;  ///< The slot's, if the step commits.
  std::int32_t entry = 0;
  std::int32_t position = 0;  ///< In the step.
  std::int16_t node = 0;      ///< Its position in the entry.
  std::int16_t width = 0;     ///< The entry's positions. 0 if this row is to report nothing.
  EntryStatus refusal = EntryStatus::ok;
  bool draws = false;
  /// Mirostat and adaptive-p need the result of the position before. So the cluster that draws such
  /// an entry's first position goes on to the others.
  bool in_order = false;
  /// No draft token can change the row's edits or stages. The draw of any position of a draft then
  /// needs only its random bits, and does not wait to be prepared.
  bool is_path_free = false;
};

struct RowDescriptor {
  ScanDescriptor scan;  ///< The first, which starts before the stages ask for it.
  FastPath fast_path;
  DrawInput input;
  RowReport report;

  /// Makes it a row of no logits, which the kernel passes through at once.
  TOMBOLA_SHARED void draw_nothing() {
    scan = {};
    fast_path = {};
    input.program.top_logprobs = -1;
    report.draws = false;
  }
};

}  // namespace tombola::kernels::cuda
