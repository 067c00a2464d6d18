#pragma once

#include <cstdint>

#include "tombola/logits.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola {

enum class IntType : std::uint8_t { i32, i64, u8 };

/// A borrowed, contiguous array of integers. It is absent if `data` is null.
struct Integers {
  const void* data = nullptr;
  IntType type = IntType::i32;
  /// An array in host memory is read before the call returns, and one on the device in stream
  /// order.
  Memory memory = Memory::host;
};

/// What became of one entry of an `ArrayStep`. The values never change.
enum class EntryStatus : std::int32_t {
  ok = 0,
  // After these, the sequence is as it was.
  skipped = 1,      ///< The step asked for that.
  ended = 2,        ///< An earlier step ended the sequence.
  no_sequence = 3,  ///< There is no such slot, or it is empty.
  bad_index = 4,    ///< The logits lack one of the entry's rows.
  bad_draft = 5,    ///< A draft token is neither -1 nor in the vocabulary.
  bad_parent = 6,   ///< A parent is neither -1 nor an earlier node.
  no_room = 7,      ///< The sampler's memory for histories is full.
  // After these, the sequence has failed, and later steps give the same status.
  repeated = 8,       ///< Two entries of one step named the slot.
  bad_logits = 9,     ///< A row held a NaN, or a draft's probability was not from 0 to 1.
  no_candidate = 10,  ///< Every token was banned.
  failed = 11,        ///< Memory ran out, or CUDA reported an error.
};

/// A step whose inputs and results are all arrays, as an engine keeps them. It has `size` entries,
/// each of which names a sequence by its slot (see `Sampler::open`).
///
/// An entry has `1 + draft_width` positions: the first follows the sequence's history, and position
/// `j + 1` follows draft node `j`. Arrays that are "by position" have that many items for each
/// entry. All but `logits`, `slots` and `tokens` are optional. The outputs, and the drafts'
/// distributions, lie where the logits do.
struct ArrayStep {
  Logits logits;  ///< With `data`, not `row_pointers`.
  std::int32_t size = 0;
  Integers slots;  ///< -1 skips the entry.
  Integers skip;   ///< Anything but 0 skips the entry.
  /// Each entry's first row of the logits; its other positions follow. Without it, the logits are
  /// by position. Rows past an entry's last draft token need not exist.
  Integers index;

  /// By position, in xgrammar's layout. With logits on a device, it is there or in pinned memory.
  const std::int32_t* mask = nullptr;
  /// The words in a row of `mask`; 0 means ceil(V / 32). Tokens past a row's end are banned.
  std::int32_t mask_words = 0;
  Memory mask_memory = Memory::host;

  std::int32_t draft_width = 0;
  Integers drafts;  ///< `draft_width` nodes for each entry, padded with -1.
  /// For trees: the node that each node follows, or -1 for the history. Without it, the nodes form
  /// a chain.
  Integers parents;
  /// Either of these selects rejection sampling, for chains: a row for each draft node. The logits
  /// are those that the node was drawn from, after any temperature.
  const float* draft_probabilities = nullptr;
  const void* draft_logits = nullptr;
  DType draft_dtype = DType::f32;  ///< Of `draft_logits`.
  std::int64_t draft_stride = 0;   ///< Of either, in elements. 0 means the vocabulary's size.

  /// `1 + draft_width` for each entry: its new tokens in order, and then -1.
  void* tokens = nullptr;
  IntType token_type = IntType::i32;
  std::int32_t* counts = nullptr;  ///< How many tokens each entry gained.
  EntryStatus* status = nullptr;
  /// Laid out as `tokens`: the position at which each was drawn. In a chain it counts up from 0.
  std::int32_t* path = nullptr;

  // The rest are by position. What they hold at a position that gave no token means nothing.

  /// For requests with `logprobs`; the items of other requests are left as they are. The two lists
  /// have `top_width` items at each position, and are padded with -1 and negative infinity.
  float* logprobs = nullptr;
  std::int32_t* ranks = nullptr;
  std::int32_t top_width = 0;
  Token* top_tokens = nullptr;
  float* top_logprobs = nullptr;
  /// For requests with `logprob_token_ids`: up to `named_width` logprobs at each position.
  std::int32_t named_width = 0;
  float* token_logprobs = nullptr;
  /// For all requests. See `Row`.
  float* processed_logprob = nullptr;
  float* entropy = nullptr;
  std::int32_t* sampling_mask = nullptr;
};

}  // namespace tombola
