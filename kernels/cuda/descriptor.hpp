#pragma once

// A row of logits as the draw kernel reads it.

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

  TOMBOLA_SHARED RowSource unedited() const {
    return {.logits = logits, .size = size, .dtype = dtype};
  }
};

TOMBOLA_SHARED int block_count(int size) {
  return static_cast<int>(static_cast<unsigned>(size + block_size - 1) / block_size);
}

/// The scan keeps the maximum of every group of ids, so later passes can skip most of the row.
inline constexpr int group_size = 32;
/// The most candidates that a row lists.
inline constexpr int list_capacity = 4096;

/// A warp tile, which is what a warp scans at once, has this many bytes, and so at most this many
/// tokens.
inline constexpr int tile_bytes = 2048;
inline constexpr int most_tile_tokens = tile_bytes / 2;

/// The most blocks that a scan can weigh twice (`ScanDescriptor::weighs_raw`).
inline constexpr int most_raw_blocks = 1080;

/// Up to this size, what the scan keeps of a row fits the shared memory of every GPU. Above it,
/// each row needs up to `summary_bytes_bound` of device memory.
inline constexpr std::int32_t largest_shared_vocabulary = 196'608;

constexpr std::size_t summary_bytes_bound(std::int32_t vocabulary_size) {
  return static_cast<std::size_t>(vocabulary_size) * 11 / 64 + 17'500;
}

/// Describes the scan: the pass that reads the whole row. It applies the mask, and no edits.
struct alignas(16) ScanDescriptor {
  RowSource row;
  float scale = 0;   ///< If not 0, the scan weighs the blocks too.
  float lowest = 0;  ///< As in `Weigher`.
  /// For `corrects_edits`. Without the list, every block is read again.
  const ListedEdit* listed_edits = nullptr;
  std::int32_t listed_count = 0;
  /// Whether the edits must be worked into what the scan found (scan/correction.cuh). Those that
  /// only lower logits can wait until the few tokens that matter are known, unless the scan weighs.
  bool corrects_edits = false;
  /// Whether the scan also weighs the row at temperature 1, for raw logprobs. It is then unedited.
  bool weighs_raw = false;

  /// `mass_scale` is that of the weights, or 0 for none.
  TOMBOLA_SHARED void weigh_at(float mass_scale) {
    scale = mass_scale;
    lowest = scale != 0 ? Weigher::make(0, scale).lowest : 0;
    corrects_edits =
        row.slot.marked != nullptr && (scale != 0 || row.rule.may_raise || row.rule.only_allowed);
  }

  /// Whether even the row's maximum is only an upper bound.
  TOMBOLA_SHARED bool defers_edits() const { return row.slot.marked != nullptr && scale == 0; }

  TOMBOLA_SHARED Weigher weigher(float top) const { return {top, scale, lowest}; }
};

/// The plan of a row's fast path: the work that follows its first scan at once, without waiting for
/// the stages to ask for it.
struct FastPath {
  /// What is done with the whole row.
  enum class Draw : std::uint8_t {
    none,
    best_token,  ///< The token of a greedy row.
    plain_draw,  ///< The token of a row that no stage cuts.
    plain_race,  ///< The same, by the gumbel draw.
    mass,        ///< The row's mass.
  };

  /// Which tokens are listed. The last three are named for the first stage that cuts the row.
  enum class List : std::uint8_t {
    none,
    count,    ///< About `count` of the best.
    gap,      ///< Those within `bound` of the best.
    drawn,    ///< Those down to the token of a plain draw, for its rank, if they are few.
    sigma,    ///< Those that top-n-sigma keeps.
    nucleus,  ///< Enough to leave out at most `bound` of the mass, and about `count` or more.
    typical,  ///< The same, and any that lie nearer to the mean logit than the best does.
  };

  static constexpr int stage_bits = 4;

  /// The stages that can run on the list, from the low bits up. Each is a `Stage` plus 1.
  std::uint32_t stages = 0;
  std::int32_t count = 0;
  float bound = 0;
  std::int32_t most_groups = 0;  ///< About as many as hold the tokens of a nearly full list.
  Draw draw = Draw::none;
  List list = List::none;
  bool draws_from_list = false;  ///< Those are all of the row's stages, and a draw follows.
  bool has_first_steps = false;  ///< It `weighs_raw` or `has_rare_step`.
  bool summarises = false;       ///< The row wants its entropy, survivors or processed logprob.
  bool reports_raw = false;      ///< The row is unedited, and wants raw logprobs.
  bool weighs_raw = false;       ///< No other step finds the mass that those need.

  /// A pass for the first cut, the row's mass or a race over the whole row.
  TOMBOLA_SHARED bool has_rare_step() const {
    return list == List::sigma || list == List::typical || draw >= Draw::plain_race;
  }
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

struct alignas(16) RowDescriptor {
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
