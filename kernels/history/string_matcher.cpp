#include "kernels/history/string_matcher.hpp"

#include <algorithm>

#include "kernels/history/growth.hpp"

namespace tombola::kernels {

StringMatcher::StringMatcher(std::vector<std::string> strings) : nodes_(1) {
  std::ranges::sort(strings);
  /// The sorted strings that begin with a node's `depth` bytes.
  struct Group {
    std::size_t first, end, depth;
  };
  std::vector<Group> groups{{0, strings.size(), 0}};
  std::int64_t steps = 0;
  for (std::size_t parent = 0; parent < groups.size(); ++parent) {
    auto [first, end, depth] = groups[parent];
    nodes_[parent].first_child = static_cast<State>(nodes_.size());
    longest_ = depth;
    while (first < end && strings[first].size() == depth) ++first;
    while (first < end) {
      const std::string& shortest = strings[first];
      Group group{first, first, depth + 1};
      while (group.end < end && strings[group.end][depth] == shortest[depth]) ++group.end;
      Node child{.byte = static_cast<unsigned char>(shortest[depth])};
      if (parent == start) {
        after_start_[child.byte] = static_cast<std::uint16_t>(nodes_.size());
      } else {
        child.fallback = next(nodes_[parent].fallback, child.byte, steps);
      }
      child.ends_string = shortest.size() == group.depth || nodes_[child.fallback].ends_string;
      nodes_.push_back(child);
      groups.push_back(group);
      first = group.end;
    }
  }
  // One more node ends the last node's children.
  nodes_.push_back({.first_child = static_cast<State>(nodes_.size())});
  nodes_.shrink_to_fit();
}

StringMatcher::State StringMatcher::next(State state, unsigned char byte,
                                         std::int64_t& steps) const {
  for (++steps; state != start; state = nodes_[state].fallback, ++steps) {
    const auto end = nodes_.begin() + nodes_[state + 1].first_child;
    const auto child = std::ranges::lower_bound(nodes_.begin() + nodes_[state].first_child, end,
                                                byte, {}, &Node::byte);
    if (child != end && child->byte == byte) return static_cast<State>(child - nodes_.begin());
  }
  return after_start_[byte];
}

bool StringMatcher::advance(State& state, std::string_view piece, WorkMeter& work) const {
  bool found = false;
  std::int64_t steps = 1;
  for (const char byte : piece) {
    state = next(state, static_cast<unsigned char>(byte), steps);
    found |= nodes_[state].ends_string;
  }
  work.add(steps);
  return found;
}

std::size_t StringMatcher::memory_bytes() const { return heap_bytes(nodes_); }

}  // namespace tombola::kernels
