#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "tombola/request.hpp"

namespace tombola::actors {

/// Copies of host rows whose plan was late, so that the model can go on without them.
class ParkedRows {
 public:
  /// The copy lasts until `free`. A sequence has one at most.
  const void* park(SequenceId sequence, const void* row, std::size_t bytes) {
    Copy& copy = copies_[sequence];
    if (!spare_.empty()) {
      copy = std::move(spare_.back());
      spare_.pop_back();
    }
    const auto* first = static_cast<const std::byte*>(row);
    copy.assign(first, first + bytes);
    return copy.data();
  }

  void free(SequenceId sequence) {
    auto parked = copies_.extract(sequence);
    if (parked && spare_.size() < max_spare) spare_.push_back(std::move(parked.mapped()));
  }

 private:
  using Copy = std::vector<std::byte>;

  /// Fresh memory costs several times the copy, in page faults.
  static constexpr std::size_t max_spare = 8;

  std::unordered_map<SequenceId, Copy> copies_;
  std::vector<Copy> spare_;
};

}  // namespace tombola::actors
