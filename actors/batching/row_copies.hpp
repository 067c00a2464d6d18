#pragma once

#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <vector>

#include "actors/step/step_loop.hpp"

namespace tombola::actors {

/// Copies of rows whose plan was late, so that the model can go on without them.
class RowCopies {
 public:
  explicit RowCopies(StepLoop& steps) : steps_(steps) { spare_.reserve(max_spare); }

  /// The copy lasts until `free`. A sequence has one at most.
  Result<const void*> add(SequenceId sequence, const void* row, const Logits& format) {
    if (format.memory == Memory::device) {
      return steps_.copy_device_row(take_place(sequence), row, format.dtype, format.stream);
    }
    Copy& copy = copies_[sequence];
    if (!spare_.empty()) {
      copy = std::move(spare_.back());
      spare_.pop_back();
    }
    const auto* first = static_cast<const std::byte*>(row);
    copy.assign(first, first + steps_.vocabulary().size * size_in_bytes(format.dtype));
    return static_cast<const void*>(copy.data());
  }

  void free(SequenceId sequence) noexcept {
    std::ranges::replace(device_places_, sequence, vacant);
    auto copy = copies_.extract(sequence);
    if (copy && spare_.size() < max_spare) spare_.push_back(std::move(copy.mapped()));
  }

 private:
  using Copy = std::vector<std::byte>;

  /// Fresh memory costs several times the copy, in page faults.
  static constexpr std::size_t max_spare = 8;
  static constexpr SequenceId vacant{};

  std::int32_t take_place(SequenceId sequence) {
    auto place = std::ranges::find(device_places_, vacant);
    if (place == device_places_.end()) place = device_places_.insert(place, vacant);
    *place = sequence;
    return static_cast<std::int32_t>(place - device_places_.begin());
  }

  StepLoop& steps_;
  std::unordered_map<SequenceId, Copy> copies_;
  std::vector<Copy> spare_;
  std::vector<SequenceId> device_places_;
};

}  // namespace tombola::actors
