#include "kernels/cpu/shortlist.hpp"

namespace tombola::kernels {

void Shortlist::reset(std::int32_t vocabulary_size) {
  tokens_.reserve(limit(vocabulary_size) + block_size);
  tokens_.count = 0;
  floor_ = nan_key;
  crowded_ = no_key;
}

bool Shortlist::cover(EditedRow& row, Key floor) {
  if (floor >= floor_) return true;
  if (floor <= crowded_) return false;
  const float threshold = value_of(floor);
  std::int32_t count = 0;
  for (const std::int32_t block : row.blocks_reaching(threshold)) {
    if (!row.reaches(block, floor)) continue;
    count += routines_.find(row.block(block), threshold, tokens_.from(count));
    if (count > limit(block * block_size)) {
      tokens_.count = 0;
      floor_ = nan_key;
      crowded_ = floor;
      return false;
    }
  }
  if (row.deferred()) {
    for (std::int32_t i = 0; i < count; ++i) tokens_.logits[i] = row.logit(tokens_.tokens[i]);
  }
  tokens_.close(count);
  floor_ = floor;
  return true;
}

}  // namespace tombola::kernels
