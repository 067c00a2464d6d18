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
  const float* const maxima = row.maxima().logits;
  std::int32_t count = 0;
  for (std::int32_t index = 0; index < row.block_count(); ++index) {
    if (maxima[index] < threshold || !row.reaches(index, floor)) continue;
    const Run block = row.block(index);
    count += routines_.find(block.logits, block.base, threshold, &tokens_.tokens[count]);
    if (count > limit(block.base)) {
      tokens_.count = 0;
      floor_ = nan_key;
      crowded_ = floor;
      return false;
    }
  }
  for (std::int32_t i = 0; i < count; ++i) tokens_.logits[i] = row.logit(tokens_.tokens[i]);
  tokens_.close(count);
  floor_ = floor;
  return true;
}

}  // namespace tombola::kernels
