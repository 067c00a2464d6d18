#include "kernels/cpu/edited_row.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace tombola::kernels {
namespace {

alignas(64) constexpr auto block_offsets = [] {
  std::array<Token, block_size> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

}  // namespace

BlockMask mask_of(const CpuRow& row, std::int32_t block) {
  const EditTable::Block* edits = row.edits != nullptr ? row.edits->block(block) : nullptr;
  BlockMask mask{};
  const std::int32_t count = smaller(block_size, row.vocabulary_size - block * block_size);
  for (int word = 0; word * 32 < count; ++word) {
    std::uint32_t bits = ~0U >> larger(0, word * 32 + 32 - count);
    if (row.mask != nullptr) {
      bits &= static_cast<std::uint32_t>(row.mask[block * (block_size / 32) + word]);
    }
    if (row.rule.only_allowed) {
      bits &= edits != nullptr ? edits->present[word / 2] >> (word % 2 * 32) : 0;
    }
    mask[word] = bits;
  }
  return mask;
}

void EditedRow::bind(const CpuRow& row, bool defer) {
  const std::int32_t blocks = (row.vocabulary_size + block_size - 1) / block_size;
  if (blocks != maxima_.count) {
    maxima_.count = 0;  // In case an allocation fails.
    maxima_.reserve(blocks + block_size);
    found_.reserve(blocks);
    sums_.reserve(blocks);
    copied_.reserve(blocks);
    copy_.reserve(blocks * block_size);
    for (std::int32_t i = 0; i < blocks; ++i) maxima_.tokens[i] = (i + 1) * block_size - 1;
    maxima_.close(blocks);
    std::fill_n(&maxima_.logits[blocks], block_size, -infinity);
  }
  std::fill_n(copied_.data(), blocks, false);
  row_ = row;
  if (row.edits != nullptr && row.edits->empty()) row_.edits = nullptr;
  deferred_ = defer ? std::exchange(row_.edits, nullptr) : nullptr;
  const bool aligned = reinterpret_cast<std::uintptr_t>(row.logits) % size_in_bytes(row.dtype) == 0;
  copy_all_ = row.mask != nullptr || row.rule.only_allowed || !aligned;
}

bool EditedRow::read(float scale) {
  maximum_ = scan(scale);
  if (maximum_ == infinity) {
    copy_all_ = true;
    maximum_ = scan(scale);
  }
  sums_scale_ = scale;
  return !std::isnan(maximum_);
}

void EditedRow::settle() {
  if (!deferred()) return;
  row_.edits = std::exchange(deferred_, nullptr);
  std::fill_n(copied_.data(), block_count(), false);
  read(0);
}

const std::uint64_t* EditedRow::sums(float scale) {
  settle();
  if (scale != sums_scale_) read(scale);
  return sums_.data();
}

std::span<const std::int32_t> EditedRow::blocks_reaching(float threshold) {
  std::int32_t count = 0;
  for (std::int32_t base = 0; base < block_count(); base += block_size) {
    const Run run{&maxima_.logits[base], block_offsets.data(), base, block_size};
    count += routines_.find(run, threshold, found_.from(count));
  }
  return {found_.tokens.data(), static_cast<std::size_t>(count)};
}

Run EditedRow::block(std::int32_t index) {
  const Token base = index * block_size;
  if (!copied_[index] && row_.dtype != DType::f32) copy(index);
  const float* logits = copied_[index] ? &copy_[base] : static_cast<const float*>(source(index));
  return {logits, block_offsets.data(), base, block_size};
}

void EditedRow::prefetch(std::int32_t block) const {
  if (copied_[block]) return;
  const auto* const bytes = static_cast<const std::byte*>(source(block));
  for (std::size_t part = 0; part < size_in_bytes(row_.dtype); ++part) {
#pragma GCC unroll 4
    for (std::size_t line = 0; line < block_size; line += 64) {
      __builtin_prefetch(bytes + part * block_size + line);
    }
  }
}

const void* EditedRow::source(std::int32_t block) const {
  return static_cast<const std::byte*>(row_.logits) +
         size_in_bytes(row_.dtype) * block_size * static_cast<std::size_t>(block);
}

bool EditedRow::must_copy(std::int32_t block) const {
  return copy_all_ || (block + 1) * block_size > size() ||
         (row_.edits != nullptr && row_.edits->block(block) != nullptr);
}

/// Returns false if the block holds a NaN.
bool EditedRow::copy(std::int32_t block) {
  const Token base = block * block_size;
  const std::int32_t count = smaller(block_size, size() - base);
  const std::size_t width = size_in_bytes(row_.dtype);
  const EditTable::Block* edits = row_.edits != nullptr ? row_.edits->block(block) : nullptr;
  float* const out = &copy_[base];
  copied_[block] = true;

  const bool masked = count < block_size || row_.mask != nullptr || row_.rule.only_allowed;
  const BlockMask mask = masked ? mask_of(row_, block) : BlockMask{};
  const auto widen = [&](const void* logits) {
    return routines_.widen(logits, row_.dtype, masked ? mask.data() : nullptr, out);
  };
  if (count < block_size || reinterpret_cast<std::uintptr_t>(row_.logits) % width != 0) {
    alignas(64) std::array<std::byte, block_size * sizeof(float)> staged{};
    std::memcpy(staged.data(), source(block), width * static_cast<std::size_t>(count));
    if (!widen(staged.data())) return false;
  } else if (!widen(source(block))) {
    return false;
  }

  if (edits == nullptr) return true;
  const EditRule rule = row_.rule;
  for_each_edit(*edits, [&](int i, const Edit& edit) { out[i] = rule.apply(out[i], edit); });
  return true;
}

float EditedRow::scan(float scale) {
  float largest = -infinity;
  for (std::int32_t begin = 0, end = 1; begin < block_count(); begin = end++) {
    Blocks blocks{&copy_[std::ptrdiff_t{begin} * block_size], DType::f32, 1};
    if (!must_copy(begin)) {
      if (row_.edits == nullptr) end = size() / block_size;
      while (end < block_count() && !must_copy(end)) ++end;
      blocks = {source(begin), row_.dtype, end - begin};
    } else if (!copied_[begin] && !copy(begin)) {
      return std::numeric_limits<float>::quiet_NaN();
    }
    const float maximum = routines_.scan(blocks, scale, &maxima_.logits[begin], &sums_[begin]);
    if (std::isnan(maximum)) return maximum;
    largest = larger(largest, maximum);
  }
  return largest;
}

}  // namespace tombola::kernels
