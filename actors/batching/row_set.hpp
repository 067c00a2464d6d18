#pragma once

#include <cstddef>
#include <vector>

#include "tombola/step.hpp"

namespace tombola::actors {

/// Sequences and the addresses of their logits, in lists of our own: the model's may be reused.
struct RowSet {
  Logits format;  ///< Type, memory and stream.
  std::vector<Row> rows;
  std::vector<const void*> logits;

  void reserve(std::size_t count) {
    rows.reserve(count);
    logits.reserve(count);
  }

  void reset(const Logits& like) {
    format = {.dtype = like.dtype, .memory = like.memory, .stream = like.stream};
    rows.clear();
    logits.clear();
  }

  void add(SequenceId sequence, const void* row) {
    rows.push_back({.sequence = sequence, .index = static_cast<std::int32_t>(logits.size())});
    logits.push_back(row);
  }

  const void* logits_of(const Row& row) const { return logits[row.index]; }

  Step step() const {
    Step step{.logits = format, .rows = rows};
    step.logits.row_pointers = logits;
    return step;
  }
};

}  // namespace tombola::actors
