#pragma once

#include <cstdint>

/// Past one of these, a call is refused with a message that names the limit.
namespace tombola::limits {

/// Keeps the sum of a row's 40-bit weights within 64 bits. It also bounds every list of token ids.
inline constexpr std::int32_t max_vocabulary = 1 << 20;

/// Prompt plus output, in tokens. A sequence that reaches it ends with `length`.
inline constexpr std::int32_t max_history = 1 << 22;

/// The most tokens that a row on a GPU can rank, as a warp holds them in registers. It also bounds
/// the `top` of `score`.
inline constexpr std::int32_t max_top_logprobs = 128;

/// Sequences open at once in one `Sampler` or `Generator`, which reserves room for them up front.
inline constexpr std::int32_t max_sequences = 1 << 16;

/// What one request may hold when it opens, over all its samples or beams. Each is reckoned at 32
/// bytes for a token of history or of a list, and half a byte for a token of the vocabulary.
inline constexpr std::int64_t max_request_state_bytes = std::int64_t{4} << 30;

/// The same, for all that are open in one `Sampler` or `Generator`. Past it, the answer is `busy`.
inline constexpr std::int64_t max_state_bytes = std::int64_t{16} << 30;

/// Rows of logits in one device step: every sequence with a draft of 15 tokens.
inline constexpr std::int32_t max_device_rows = 16 * max_sequences;

/// Tokens of history that a device holds for all of a sampler's sequences together.
inline constexpr std::int64_t max_device_tokens = std::int64_t{1} << 34;

/// `logprob_token_ids` of a sequence in a slot, which must lie together in one page of a device.
inline constexpr std::int32_t max_named_tokens_in_slot = 4096;

/// A `Generator`'s queue is allocated up front, and this many events take over a gigabyte.
inline constexpr std::int32_t max_unread_events = 1 << 22;

/// A quarter of a gigabyte, and more than that again as JSON.
inline constexpr std::int32_t max_trace_spans = 1 << 22;

/// Sampler threads of one `Runtime`.
inline constexpr std::int32_t max_workers = 1024;

/// `n`. Each sample is a sequence with state of its own.
inline constexpr std::int32_t max_samples = 1024;

/// A beam proposes twice its width in tokens, which one row must be able to rank.
inline constexpr std::int32_t max_beam_width = max_top_logprobs / 2;

/// Tokens verified in one step. Each takes a row and a plan.
inline constexpr std::int32_t max_draft_length = 64;

/// Entries of `bad_words_ids`, and of `stop_sequences`. Those that share a token are all compared
/// when it is committed.
inline constexpr std::int32_t max_phrases = 1 << 14;

/// Tokens in one bad word, stop sequence or reasoning marker.
inline constexpr std::int32_t max_phrase_length = 256;

/// The longest pattern that `repetition_detection` looks for. Each size is tried after every token.
inline constexpr std::int32_t max_pattern_size = 4096;

/// Entries of `stop`, and of `dry_sequence_breakers`. Each is looked for after every token.
inline constexpr std::int32_t max_strings = 256;

/// One stop string or breaker. It also bounds the text that is held back.
inline constexpr std::int32_t max_string_bytes = 256;

/// A request body: room for a bias on every token of the largest vocabulary.
inline constexpr std::int32_t max_json_bytes = 32 << 20;

/// Numbers, strings, lists and objects in a body. A bias on every token takes three each.
inline constexpr std::int32_t max_json_values = 1 << 22;

/// Keys of a body that get a warning each for not being used. One more warning counts the rest.
inline constexpr std::int32_t max_unused_keys_named = 64;

/// Nesting in a request body or a replay line. Tool schemas ride along in bodies, and nest deeply.
inline constexpr std::int32_t max_json_depth = 64;

/// More than a sequence takes with its history and every list at the limit.
inline constexpr std::int32_t max_snapshot_bytes = 128 << 20;

/// One line of a replay file: a dozen rows of the largest vocabulary.
inline constexpr std::int32_t max_replay_line_bytes = 256 << 20;

/// Values in a replay line, and entries of `top` in its answer.
inline constexpr std::int32_t max_replay_values = 1 << 24;

/// `steps` of a replay line, whose results are all held until it ends.
inline constexpr std::int32_t max_replay_steps = 1 << 20;

}  // namespace tombola::limits
