#include "kernels/history/edit_table.hpp"

#include <bit>

#include "kernels/history/growth.hpp"

namespace tombola::kernels {
namespace {

struct Place {
  std::size_t word;
  std::uint64_t bit;
  std::ptrdiff_t index;
};

/// On baseline x86-64, `std::popcount` is a call into a library for each word.
std::uint64_t bits_in_each_byte(std::uint64_t word) {
  word -= (word >> 1) & 0x5555555555555555;
  word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333);
  return (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F;
}

inline Place place_in(const EditTable::Block& block, Token token) {
  const auto offset = static_cast<std::size_t>(token) % block_size;
  const std::size_t own = offset / 64;
  const std::uint64_t bit = 1ULL << (offset % 64);
  std::uint64_t counts = bits_in_each_byte(block.present[own] & (bit - 1));
  for (std::size_t word = 0; word + 1 < block.present.size(); ++word) {
    counts += bits_in_each_byte(block.present[word]) * static_cast<std::uint64_t>(word < own);
  }
  static_assert(block_size <= 256, "the sum must fit a byte");
  return {own, bit, static_cast<std::ptrdiff_t>((counts * 0x0101010101010101) >> 56)};
}

}  // namespace

Edit EditTable::get(Token token) const {
  const Block* found = block(token / block_size);
  if (found == nullptr || (found->present[token % block_size / 64] >> (token % 64) & 1) == 0)
    return {};
  return found->edits[place_in(*found, token).index];
}

Edit* EditTable::find(Token token) {
  if (blocks_.empty()) return nullptr;
  Block& block = blocks_[token / block_size];
  if ((block.present[token % block_size / 64] >> (token % 64) & 1) == 0) return nullptr;
  return &block.edits[place_in(block, token).index];
}

void EditTable::set(Token token, const Edit& edit) {
  if (blocks_.empty()) blocks_.resize((vocabulary_size_ + block_size - 1) / block_size);
  Block& block = blocks_[token / block_size];
  const Place place = place_in(block, token);
  const bool was_present = (block.present[place.word] & place.bit) != 0;
  const bool is_present = edit != Edit{};
  if (was_present && is_present) block.edits[place.index] = edit;
  if (was_present == is_present) return;
  if (is_present) {
    grow_tightly(block.edits, 1);
    block.edits.insert(block.edits.begin() + place.index, edit);
  } else {
    block.edits.erase(block.edits.begin() + place.index);
  }
  block.present[place.word] ^= place.bit;
  size_ += is_present ? 1 : -1;
}

void EditTable::list(std::vector<EditChange>& edits) const {
  Token word_start = 0;
  for (const Block& block : blocks_) {
    auto edit = block.edits.begin();
    for (std::uint64_t word : block.present) {
      for (; word != 0; word &= word - 1) {
        edits.push_back({word_start + std::countr_zero(word), *edit++});
      }
      word_start += 64;
    }
  }
}

std::size_t EditTable::memory_bytes() const {
  std::size_t bytes = heap_bytes(blocks_);
  for (const Block& block : blocks_) bytes += heap_bytes(block.edits);
  return bytes;
}

}  // namespace tombola::kernels
