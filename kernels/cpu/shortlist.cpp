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
  const std::span<const std::int32_t> blocks = row.blocks_reaching(threshold);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const std::int32_t block = blocks[i];
    if (i + 1 < blocks.size()) row.prefetch(blocks[i + 1]);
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
