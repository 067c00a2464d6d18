#pragma once

// A step on the device, which has three parts.
//
// 1. Prepare (prepare.hpp) makes a descriptor for each position. An array step without drafts
//    needs no such launch, as its slots hold their descriptors already.
// 2. Draw (draw_kernel.cu) draws all positions at once. The last of an entry's to finish chooses
//    what is accepted, and writes the outputs (accept.hpp).
// 3. Commit (commit.hpp) appends the tokens, and plans each sequence's next position.
//
// An array step comes from the host's arrays as they are. A listed step is one whose rows the host
// has listed one by one, for `post` and `sample`.

#include "kernels/cuda/slots/state.hpp"
#include "kernels/stages/array_entry.hpp"

namespace tombola::kernels::cuda {

/// Where a position's logits and mask are.
struct RowArrays {
  const void* logits = nullptr;
  const std::uint32_t* mask = nullptr;
  std::int32_t mask_words = 0;
  DType dtype = DType::f32;
};

/// A position of a listed step, in pinned memory.
struct alignas(16) ListedRow {
  static constexpr std::int32_t no_slot = -1;

  /// Unless `has_whole_input`, the slot gives its program, random bits and steering.
  DrawInput input;
  RowArrays arrays;
  RowReport report;
  const std::uint32_t* staged_mask = nullptr;  ///< If set, it is copied to `arrays.mask`.
  std::int32_t slot = no_slot;  ///< Without a slot or a whole input, the row only fails.
  std::uint32_t attempt = 0;
  bool has_whole_input = false;
  bool proposal = false;
  bool commits = false;
};

struct ListedStep {
  const ListedRow* rows = nullptr;
  const Token* drafts = nullptr;  ///< For each row, the token that it verifies.
  std::int32_t count = 0;
  bool only_edits = false;
};

/// The slots whose rows are known to be read several times (`is_heavy`), if they are few. In a
/// large array step, they get a launch of their own with large clusters, which runs beside that of
/// the other rows. Of the entries that name such a slot, it takes the first.
struct HeavySlots {
  static constexpr std::int32_t most = 8;

  std::int32_t count = 0;
  std::array<std::int32_t, most> slots{};
};

/// The draw kernel's argument.
struct DrawLaunch {
  enum class Source : std::uint8_t {
    listed,
    recorded,  ///< The same, from a CUDA graph, which may be replayed when there is no step.
    slots,     ///< An array step without drafts.
    prepared,  ///< An array step with drafts.
  };

  Source source = Source::listed;
  bool draws_heavy = false;    ///< A cluster for each of `heavy`, and otherwise for each position.
  std::uint8_t variant = 0;    ///< The one of `SlotState::next` that an array step needs.
  std::int32_t positions = 0;  ///< Of an array step.
  std::uint64_t inverse_width = 0;  ///< For `entry_of`.
  DeviceState state;
  ArrayStep arrays;  ///< Empty for a listed step. The device can read all that it names.
  HeavySlots heavy;

  TOMBOLA_SHARED bool is_listed() const { return source <= Source::recorded; }

  static DrawLaunch of(const DeviceState& state, const ArrayStep& step) {
    const bool summarised = step.processed_logprob != nullptr || step.entropy != nullptr ||
                            step.sampling_mask != nullptr;
    const int variant =
        (step.mask != nullptr ? SlotState::masked : 0) | (summarised ? SlotState::summarised : 0);
    return {.source = step.draft_width > 0 ? Source::prepared : Source::slots,
            .variant = static_cast<std::uint8_t>(variant),
            .positions = step.size * (step.draft_width + 1),
            .inverse_width = (std::uint64_t{1} << 32) / (step.draft_width + 1) + 1,
            .state = state,
            .arrays = step};
  }

  /// The position divided by an entry's width, without the long code of a division.
  TOMBOLA_SHARED std::int32_t entry_of(std::int32_t position) const {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(position) * inverse_width >> 32);
  }

  TOMBOLA_SHARED RowArrays row_arrays(std::int32_t position, const void* logits) const {
    const auto* const masks = reinterpret_cast<const std::uint32_t*>(arrays.mask);
    return {logits, masks != nullptr ? masks + std::int64_t{position} * arrays.mask_words : nullptr,
            arrays.mask_words, arrays.logits.dtype};
  }

  /// All of a position's report but what depends on its sequence.
  TOMBOLA_SHARED void place(std::int32_t entry, std::int32_t node, RowReport& report) const {
    const std::int32_t width = arrays.draft_width + 1;
    report.entry = entry;
    report.position = entry * width + node;
    report.node = static_cast<std::int16_t>(node);
    report.width = static_cast<std::int16_t>(width);
    report.top = state.tops + std::int64_t{report.position} * limits::max_top_logprobs;
    report.tokens = static_cast<std::byte*>(arrays.tokens) +
                    std::int64_t{entry} * width * (arrays.token_type == IntType::i64 ? 8 : 4);
  }
};

}  // namespace tombola::kernels::cuda
