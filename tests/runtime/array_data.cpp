#include "tests/runtime/array_data.hpp"

#include <algorithm>

#include "protocol/mask.hpp"

namespace tombola::testing {
namespace {

constexpr std::int32_t top_width = 3;
constexpr std::int32_t named_width = 2;

template <class T>
T* put_items(const std::vector<T>& items, TestMemory& memory, bool pinned = false) {
  if (items.empty()) return nullptr;
  return static_cast<T*>(memory.put(std::as_bytes(std::span(items)), pinned));
}

/// Filled with a value that no step writes, so that an item that was left out shows.
template <class T>
void make_room(T*& array, std::size_t count, TestMemory& memory) {
  array = put_items(std::vector(count, static_cast<T>(-77)), memory);
}

template <class T>
std::vector<T> read(const T* array, std::size_t count, TestMemory& memory) {
  std::vector<T> items(array != nullptr ? count : 0);
  if (!items.empty()) memory.get(std::as_writable_bytes(std::span(items)), array);
  return items;
}

}  // namespace

ArrayStep ArrayData::put(Logits logits, std::int32_t vocabulary_size, TestMemory& memory) const {
  const Memory place = on_host ? Memory::host : memory.memory;
  const auto integers = [&](const auto& items, IntType type) {
    if (items.empty()) return Integers{};
    return Integers{on_host ? items.data() : put_items(items, memory), type, place};
  };
  logits.memory = memory.memory;
  logits.stream = memory.stream;
  ArrayStep step{.logits = logits,
                 .size = static_cast<std::int32_t>(slots.size()),
                 .slots = integers(slots, IntType::i32),
                 .skip = integers(skip, IntType::u8),
                 .index = integers(index, IntType::i32),
                 .mask = put_items(mask, memory, on_host),
                 .mask_words = mask_words,
                 .mask_memory = place,
                 .draft_width = draft_width,
                 .drafts = integers(drafts, IntType::i64),
                 .parents = integers(parents, IntType::i32),
                 .token_type = wide_tokens ? IntType::i64 : IntType::i32};
  const std::size_t positions = slots.size() * (draft_width + 1);
  step.tokens =
      put_items(std::vector<std::int32_t>(positions * (wide_tokens ? 2 : 1), -77), memory);
  make_room(step.counts, slots.size(), memory);
  make_room(step.status, slots.size(), memory);
  make_room(step.path, positions, memory);
  if (wants_logprobs) {
    step.top_width = top_width;
    step.named_width = named_width;
    make_room(step.logprobs, positions, memory);
    make_room(step.ranks, positions, memory);
    make_room(step.top_tokens, positions * top_width, memory);
    make_room(step.top_logprobs, positions * top_width, memory);
    make_room(step.token_logprobs, positions * named_width, memory);
  }
  if (wants_summaries) {
    make_room(step.processed_logprob, positions, memory);
    make_room(step.entropy, positions, memory);
    make_room(step.sampling_mask, positions * tombola::mask_words(vocabulary_size), memory);
  }
  return step;
}

ArrayResults results_of(const ArrayStep& step, std::int32_t vocabulary_size, TestMemory& memory) {
  const auto entries = static_cast<std::size_t>(step.size);
  const std::size_t positions = entries * (step.draft_width + 1);
  ArrayResults results{
      .counts = read(step.counts, entries, memory),
      .path = read(step.path, positions, memory),
      .ranks = read(step.ranks, positions, memory),
      .top_tokens = read(step.top_tokens, positions * step.top_width, memory),
      .sampling_mask = read(step.sampling_mask, positions * mask_words(vocabulary_size), memory),
      .status = read(step.status, entries, memory),
      .logprobs = read(step.logprobs, positions, memory),
      .top_logprobs = read(step.top_logprobs, positions * step.top_width, memory),
      .token_logprobs = read(step.token_logprobs, positions * step.named_width, memory),
      .processed_logprob = read(step.processed_logprob, positions, memory),
      .entropy = read(step.entropy, positions, memory)};
  if (step.token_type == IntType::i64) {
    results.tokens = read(static_cast<const std::int64_t*>(step.tokens), positions, memory);
  } else {
    const auto narrow = read(static_cast<const Token*>(step.tokens), positions, memory);
    results.tokens.assign(narrow.begin(), narrow.end());
  }
  return results;
}

void ArrayResults::clear_unreached() {
  const std::size_t width = path.size() / counts.size();
  std::vector<bool> reached(path.size());
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (path[i] >= 0) reached.at(i / width * width + path[i]) = true;
  }
  const auto clear = [&](auto&... arrays) {
    for (std::size_t position = 0; position < reached.size(); ++position) {
      if (reached[position]) continue;
      (std::fill_n(arrays.data() + position * (arrays.size() / reached.size()),
                   arrays.size() / reached.size(), 0),
       ...);
    }
  };
  clear(ranks, top_tokens, sampling_mask, logprobs, top_logprobs, token_logprobs, processed_logprob,
        entropy);
}

}  // namespace tombola::testing
