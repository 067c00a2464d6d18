#pragma once

// The pool of pages. The device hands them out, since a CUDA graph can take any number of steps
// without the host.

#include "kernels/cuda/slots/cta.hpp"
#include "kernels/cuda/slots/state.hpp"

namespace tombola::kernels::cuda {

class SlotWords {
 public:
  TOMBOLA_SHARED SlotWords(const DeviceState& state, std::int32_t slot)
      : page_table_(state.page_tables + std::int64_t{slot} * state.pages_per_slot),
        pages_(state.pages) {}

  TOMBOLA_SHARED std::uint32_t& operator[](std::int32_t index) const {
    const auto at = static_cast<std::uint32_t>(index);
    return pages_[std::int64_t{page_table_[at / page_words]} * page_words + at % page_words];
  }

  TOMBOLA_SHARED std::int32_t integer(std::int32_t index) const {
    return static_cast<std::int32_t>((*this)[index]);
  }

  TOMBOLA_SHARED std::int32_t& page(std::int32_t index) const { return page_table_[index]; }

 private:
  std::int32_t* page_table_;
  std::uint32_t* pages_;
};

/// The caller has added it to `taken_count`, so one is free. The search starts at `word`.
TOMBOLA_SHARED std::int32_t take_page(const DeviceState& state, std::int32_t& word) {
  for (;; word = (word + 1) % ((state.page_count + 31) / 32)) {
    const std::int32_t rest = state.page_count - 32 * word;
    const std::uint32_t absent = rest < 32 ? ~0U << rest : 0;
    std::uint32_t& bits = state.taken_pages[word];
    for (std::uint32_t taken = cta::fetch_or(bits, absent) | absent; taken != ~0U;) {
      const int bit = cta::lowest_bit(~taken);
      taken = cta::fetch_or(bits, 1U << bit);
      if ((taken >> bit & 1) == 0) return 32 * word + bit;
    }
  }
}

/// For one thread. Gives the slot at least that many words, or else no more than it has.
TOMBOLA_SHARED_COLD bool try_to_grow(const DeviceState& state, std::int32_t slot,
                                     std::int32_t words) {
  std::int32_t& pages = state.slots[slot].pages;
  const std::int32_t needed = (words + page_words - 1) / page_words;
  const std::int32_t more = needed - pages;
  if (more <= 0) return true;
  // Looking first keeps a request that cannot fit from making others fail for a moment.
  if (needed > state.pages_per_slot) return false;
  if (cta::fetch_add(*state.taken_count, 0) + more > state.page_count) return false;
  if (cta::fetch_add(*state.taken_count, more) + more > state.page_count) {
    cta::fetch_add(*state.taken_count, -more);
    return false;
  }
  std::int32_t word = slot % ((state.page_count + 31) / 32);
  for (; pages < needed; ++pages) SlotWords(state, slot).page(pages) = take_page(state, word);
  return true;
}

/// The same for a whole CTA, with barriers before and after.
TOMBOLA_SHARED bool grow(const DeviceState& state, std::int32_t slot, std::int32_t words) {
  cta::barrier();
  return cta::any(cta::leads() && try_to_grow(state, slot, words));
}

/// Has barriers before and after.
TOMBOLA_SHARED void free_pages(const DeviceState& state, std::int32_t slot) {
  cta::barrier();
  const std::int32_t count = state.slots[slot].pages;
  cta::for_each(0, count, [&](std::int32_t index) {
    const std::int32_t page = SlotWords(state, slot).page(index);
    cta::clear_bits(state.taken_pages[page / 32], 1U << page % 32);
  });
  cta::barrier();
  if (cta::leads()) {
    cta::fetch_add(*state.taken_count, -count);
    state.slots[slot].pages = 0;
  }
  cta::barrier();
}

}  // namespace tombola::kernels::cuda
