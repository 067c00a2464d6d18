#pragma once

// What a device keeps of each sequence, so that it can take step after step without the host.
// Memory that holds only zeros is an empty slot.

#include "kernels/cuda/descriptor.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {

/// A slot's lists and its history lie in one array of words, which is made of pages from a pool.
inline constexpr std::int32_t page_words = 4096;
static_assert(limits::max_named_tokens_in_slot <= page_words);

/// The most tokens that a step adds to a sequence.
inline constexpr std::int32_t max_step_tokens = limits::max_draft_length + 1;

/// Items in a slot's words.
struct WordList {
  std::int32_t first = 0;
  std::int32_t count = 0;
};

/// A `StringMatcher`'s nodes in a slot's words, two words each: `first_child`, and then `fallback`
/// above `ends_string` above `byte`.
struct Trie {
  static constexpr int fallback_shift = 9;
  static constexpr std::uint32_t ends_string = 1U << 8;

  std::int32_t first = -1;  ///< Negative if there are no strings.
  std::int32_t context_bytes = 0;
};

/// All that a request fixes. Sizes and positions count from the start of the prompt.
struct SlotRules {
  Program program;
  EditRule rule;
  std::uint64_t seed = 0;
  std::int32_t sample = 0;
  std::int32_t prompt_size = 0;
  /// The host chose the slot. Array steps take any other for empty, since the host would not hear
  /// of their tokens.
  bool is_placed = false;

  std::int32_t first_kept = 0;    ///< The prompt is left out if no later step reads it.
  std::int32_t history_word = 0;  ///< Where the lists end and that position's token lies.
  WordList named_tokens;

  bool has_fixed_edits = false;
  bool has_held_tokens = false;
  bool bias_is_late = false;
  bool marks_prompt = false;  ///< The prompt's tokens get `Edit::seen`.
  bool counts = false;        ///< Penalties count tokens from `count_from` on, within a window.
  std::int32_t count_from = 0;
  std::int32_t count_window = 0;
  std::int32_t hold_until = 0;  ///< The size at which `min_tokens` is met.

  /// DRY and the n-gram ban need matches at distances below this; 0 if neither is on.
  std::int32_t match_reach = 0;
  std::int32_t ngram_size = 0;
  std::int32_t dry_window = 0;  ///< 0 if DRY is off.
  std::int32_t dry_allowed_length = 0;
  double dry_multiplier = 0;
  double dry_base = 0;
  WordList breaker_ids;  ///< Ascending.
  Trie breaker_strings;
  /// A list of phrases holds where each begins in the words, and then where the last one ends.
  WordList bad_words;
  std::int32_t bad_words_from = 0;  ///< The first position that a bad word may cover.

  std::int32_t max_size = 0;
  WordList stop_tokens;  ///< Ascending.
  WordList stop_sequences;
  Trie stop_strings;
  std::int32_t strings_from = 0;  ///< The first position whose token can end a stop string.

  WordList start_marker;  ///< Both are empty unless the request follows thoughts.
  WordList end_marker;
  std::int32_t thinking_budget = -1;
  std::int32_t least_pattern = 0;  ///< Loop detection is off if the range of sizes is empty.
  std::int32_t most_pattern = -1;
  std::int32_t loop_copies = 0;
  bool loop_ends_thought = false;
  bool loop_ends_sequence = false;

  TOMBOLA_SHARED bool plans() const { return match_reach > 0 || bad_words.count > 0; }

  /// With matches, each position has a second word.
  TOMBOLA_SHARED std::int32_t stride() const { return match_reach > 0 ? 2 : 1; }

  TOMBOLA_SHARED std::int32_t word_of(std::int32_t position) const {
    return history_word + (position - first_kept) * stride();
  }

  /// The first position that the penalties count in a history of this size.
  TOMBOLA_SHARED std::int32_t first_counted(std::int32_t size) const {
    return larger(count_from, size - count_window);
  }
};

/// What follows from a sequence's tokens, besides its edits.
struct Cursor {
  enum class Phase : std::uint8_t { outside, thinking, closing };

  std::int32_t size = 0;
  std::int32_t run_start = 0;      ///< The position after DRY's latest breaker.
  std::int32_t thought_start = 0;  ///< And after the start marker of the open thought.
  Token forced = -1;               ///< The next token, if a thought is being closed.
  Phase phase = Phase::outside;
  bool ended = false;
};

/// What a step's draw leaves for its commit.
struct PendingTokens {
  std::int32_t claims = 0;  ///< The entries that have named the slot.
  std::int32_t count = 0;
  EntryStatus failure = EntryStatus::ok;
  Steering steering;
  std::array<Token, max_step_tokens> tokens{};
};

struct SlotState {
  /// Which of `next` a step needs.
  enum Variant : std::uint8_t { masked = 1, summarised = 2, variants = 4 };

  /// The next row's descriptor, so that a step without drafts has only addresses to fill in.
  std::array<RowDescriptor, variants> next;
  SlotRules rules;
  Cursor cursor;
  Steering steering;
  EntryStatus failure = EntryStatus::ok;
  bool loaded = false;
  bool lacks_room = false;  ///< For another step's tokens. Each step asks for it again.
  std::int32_t pages = 0;
  PendingTokens pending;

  TOMBOLA_SHARED EntryStatus status() const {
    if (failure != EntryStatus::ok) return failure;
    if (!loaded) return EntryStatus::no_sequence;
    if (cursor.ended) return EntryStatus::ended;
    return lacks_room ? EntryStatus::no_room : EntryStatus::ok;
  }

  TOMBOLA_SHARED EntryStatus array_status() const {
    return rules.is_placed ? status() : EntryStatus::no_sequence;
  }
};

/// A position of a step with drafts, for the choice of what is accepted.
struct alignas(16) DraftNode {
  Token draft = -1;  ///< The token that leads to it, if any can.
  std::int16_t parent = 0;
  bool draws = false;    ///< False if that token ends the sequence.
  bool rejects = false;  ///< From here on, its draw's: rejection sampling refused the next node.
  EntryStatus status = EntryStatus::ok;
  Token token = 0;
  Steering steering;
  std::int32_t arrivals = 0;  ///< In an entry's first node: the positions that are done.
};

/// The arrays that hold one position's edits beside its sequence's table. Each slot has such a set
/// for its next position, and each row of a step has one for a position within a draft.
struct Overlay {
  std::uint32_t* marked = nullptr;
  std::uint32_t* touched = nullptr;  ///< A bit for each token whose items below may not be 0.
  std::uint32_t* planned = nullptr;
  std::int8_t* count_changes = nullptr;  ///< A slot's has none.
  std::int32_t* in_use = nullptr;        ///< Not 0 if any token is touched.
};

/// All of a back end's device memory. The addresses never change, so a CUDA graph can hold them.
struct DeviceState {
  std::int32_t vocabulary_size = 0;
  std::int32_t slot_count = 0;
  std::int32_t bitmap_words = 0;  ///< A multiple of four. Other arrays by token are padded to it.
  std::int32_t page_count = 0;
  std::int32_t pages_per_slot = 0;  ///< At most.

  SlotState* slots = nullptr;  ///< And one more, which is always empty.
  RowDescriptor* rows = nullptr;
  /// The rows of the listed step that is under way, and a flag that is set only while a recorded
  /// draw may run it.
  std::int32_t* listed_count = nullptr;
  std::int32_t* armed = nullptr;
  std::int32_t* stepped = nullptr;  ///< For each entry of a step, the slot to commit, or -1.
  DraftNode* nodes = nullptr;
  TokenLogprob* tops = nullptr;
  std::uint32_t* masks = nullptr;  ///< Copies of masks that were given in host memory.
  std::byte* summaries = nullptr;  ///< One for each cluster, if they do not fit shared memory.

  TableEntry* tables = nullptr;
  std::uint32_t* marked = nullptr;  ///< The overlays: first the slots', and then the rows'.
  std::uint32_t* touched = nullptr;
  std::uint32_t* planned = nullptr;
  std::int8_t* count_changes = nullptr;
  std::int32_t* overlays_in_use = nullptr;
  ListedEdit* listed_edits = nullptr;  ///< A list for each overlay.

  std::uint32_t* pages = nullptr;
  std::int32_t* page_tables = nullptr;
  std::uint32_t* taken_pages = nullptr;  ///< A bit for each.
  std::int32_t* taken_count = nullptr;

  const std::uint32_t* text_starts = nullptr;  ///< In `text`, for each token and for the end.
  const unsigned char* text = nullptr;

  TOMBOLA_SHARED std::int64_t bitmap_at(std::int32_t index) const {
    return std::int64_t{index} * bitmap_words;
  }
  TOMBOLA_SHARED TableEntry* table(std::int32_t slot) const {
    return tables + 32 * bitmap_at(slot);
  }

  TOMBOLA_SHARED ListedEdit* edit_list(std::int32_t overlay) const {
    return listed_edits + std::int64_t{overlay} * listed_edits_capacity(vocabulary_size);
  }

  TOMBOLA_SHARED Overlay slot_overlay(std::int32_t index) const {
    return {marked + bitmap_at(index), touched + bitmap_at(index), planned + 32 * bitmap_at(index),
            nullptr, overlays_in_use + index};
  }
  TOMBOLA_SHARED Overlay row_overlay(std::int32_t position) const {
    Overlay overlay = slot_overlay(slot_count + position);
    overlay.count_changes = count_changes + 32 * bitmap_at(position);
    return overlay;
  }
};

/// A CTA's shared memory.
struct Scratch {
  std::array<RowDescriptor, SlotState::variants> descriptors;
  std::array<Token, max_step_tokens> path;
  std::int32_t answer;  ///< What one thread has to tell the others.
};

}  // namespace tombola::kernels::cuda
