#pragma once

// A slot's tokens, and the questions that its rules ask of them. kernels/history/ has the same
// rules for the CPU, where indexes take the place of threads.

#include "kernels/cuda/slots/pages.hpp"

namespace tombola::kernels::cuda {

/// The tokens that a slot has stored, followed by a path of new ones. It only reads.
struct SlotHistory {
  TOMBOLA_SHARED SlotHistory(const DeviceState& device, std::int32_t slot, std::int32_t stored_size,
                             const Token* new_tokens)
      : state(device),
        rules(device.slots[slot].rules),
        words(device, slot),
        first_word(rules.word_of(0)),
        stride(rules.stride()),
        stored(stored_size),
        path(new_tokens) {}

  TOMBOLA_SHARED Token operator[](std::int32_t position) const {
    return position < stored ? words.integer(first_word + position * stride)
                             : path[position - stored];
  }

  /// How many of the last stored tokens equal those that lie this far before them.
  TOMBOLA_SHARED std::uint32_t& stored_match(std::int32_t distance) const {
    return words[first_word + 2 * distance + 1];
  }

  /// The same for a history of `size`. It takes no longer for a long match, so a loop costs no more
  /// than ordinary text.
  TOMBOLA_SHARED std::int32_t match(std::int32_t size, std::int32_t distance) const {
    std::int32_t length = 0;
    for (std::int32_t at = size - 1; at >= stored; --at, ++length) {
      if (at < distance || (*this)[at] != (*this)[at - distance]) return length;
    }
    return length + (distance < stored ? static_cast<std::int32_t>(stored_match(distance)) : 0);
  }

  /// Whether the positions from `first` up to `end` end in the phrase.
  TOMBOLA_SHARED bool ends_in(std::int32_t first, std::int32_t end, WordList phrase) const {
    if (end - first < phrase.count) return false;
    for (std::int32_t i = phrase.count - 1; i >= 0; --i) {
      if ((*this)[--end] != words.integer(phrase.first + i)) return false;
    }
    return true;
  }

  TOMBOLA_SHARED WordList phrase(WordList phrases, std::int32_t index) const {
    const std::int32_t first = words.integer(phrases.first + index);
    return {first, words.integer(phrases.first + index + 1) - first};
  }

  TOMBOLA_SHARED bool lists(WordList ascending, Token token) const {
    for (std::int32_t low = 0, high = ascending.count; low < high;) {
      const std::int32_t middle = (low + high) / 2;
      const Token listed = words.integer(ascending.first + middle);
      if (listed == token) return true;
      if (listed < token) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return false;
  }

  /// Whether one of the strings ends in the text of the token at `position`, having begun no
  /// earlier than `first`. A placeholder has no text, and no string spans it.
  TOMBOLA_SHARED_COLD bool ends_string(const Trie& trie, std::int32_t first,
                                       std::int32_t position) const {
    if (trie.first < 0 || (*this)[position] < 0) return false;
    std::int32_t from = position;
    for (std::uint32_t bytes = 0; static_cast<std::int32_t>(bytes) < trie.context_bytes &&
                                  from > first && (*this)[from - 1] >= 0;) {
      const Token token = (*this)[--from];
      bytes += state.text_starts[token + 1] - state.text_starts[token];
    }
    bool found = false;
    for (std::int32_t node = 0; from <= position; ++from) {
      found = read_text(trie, (*this)[from], node);
    }
    return found;
  }

  /// Whether the token is one of DRY's breakers, or ends one that earlier tokens began.
  TOMBOLA_SHARED bool breaks_at(std::int32_t position) const {
    return lists(rules.breaker_ids, (*this)[position]) ||
           ends_string(rules.breaker_strings, 0, position);
  }

  /// Whether the token at `position` is a breaker by itself.
  TOMBOLA_SHARED bool is_breaker(std::int32_t position) const {
    return lists(rules.breaker_ids, (*this)[position]) ||
           ends_string(rules.breaker_strings, position, position);
  }

  const DeviceState& state;
  const SlotRules& rules;
  SlotWords words;
  std::int32_t first_word;
  std::int32_t stride;
  std::int32_t stored;
  const Token* path;

 private:
  /// As `StringMatcher::advance`.
  TOMBOLA_SHARED bool read_text(const Trie& trie, Token token, std::int32_t& node) const {
    bool found = false;
    for (std::uint32_t at = state.text_starts[token]; at < state.text_starts[token + 1]; ++at) {
      node = next_node(trie, node, state.text[at]);
      found = found || (words[trie.first + 2 * node + 1] & Trie::ends_string) != 0;
    }
    return found;
  }

  TOMBOLA_SHARED std::int32_t next_node(const Trie& trie, std::int32_t node,
                                        std::uint32_t byte) const {
    for (;;) {
      const std::int32_t word = trie.first + 2 * node;
      for (std::int32_t child = words.integer(word); child < words.integer(word + 2); ++child) {
        if ((words[trie.first + 2 * child + 1] & 0xFF) == byte) return child;
      }
      if (node == 0) return 0;
      node = static_cast<std::int32_t>(words[word + 1] >> Trie::fallback_shift);
    }
  }
};

}  // namespace tombola::kernels::cuda
