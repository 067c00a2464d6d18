#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/history/work_meter.hpp"

namespace tombola::kernels {

/// Looks for many strings at once in a text that arrives in pieces, by the Aho-Corasick algorithm:
/// the work follows the length of the text, whatever the strings are. Immutable.
class StringMatcher {
 public:
  /// The longest end of the text so far that begins one of the strings, as a node of their trie.
  using State = std::int32_t;
  static constexpr State start = 0;

  /// Nodes lie in breadth-first order, so a node's children end where the next node's begin.
  struct Node {
    State first_child = 0;
    State fallback = start;  ///< The node of the longest proper suffix that is in the trie.
    unsigned char byte = 0;  ///< On the edge from its parent.
    bool ends_string = false;
  };

  /// No string is empty.
  explicit StringMatcher(std::vector<std::string> strings);

  bool empty() const { return longest_ == 0; }

  /// Whether a string ends in a piece depends on at most this many bytes before the piece.
  std::size_t context_bytes() const { return empty() ? 0 : longest_ - 1; }

  /// Reads the next piece, and returns whether a string ends within it.
  bool advance(State& state, std::string_view piece, WorkMeter& work) const;

  /// The trie, for a copy on a device.
  const std::vector<Node>& nodes() const { return nodes_; }

  std::size_t memory_bytes() const;

 private:
  State next(State state, unsigned char byte, std::int64_t& steps) const;

  std::vector<Node> nodes_;
  /// Ordinary text hardly leaves the root, so its children have a table.
  std::array<std::uint16_t, 256> after_start_{};
  std::size_t longest_ = 0;
};

}  // namespace tombola::kernels
