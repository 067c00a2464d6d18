// The questions of `SearchedRow` that come after the stages: races, and what a row reports.

#include <algorithm>
#include <bit>

#include "kernels/cpu/race_runner.hpp"
#include "kernels/cpu/searched_row.hpp"
#include "protocol/mask.hpp"

namespace tombola::kernels {

Token SearchedRow::race_row(const Weigher& weigher, std::uint64_t bits) {
  row_mass(weigher);
  RaceRunner blocks(bits, RaceLevel::block);
  std::uint64_t before = 0;
  for (std::int32_t block = 0; block < row_.block_count(); ++block) {
    blocks.enter(running_mass_[block] - before, block);
    before = running_mass_[block];
  }
  const Run block = row_.block(token_of(blocks.winner()));
  measured_.take(block, all_tokens(Measure::weight, weigher));
  return token_of(race_tokens(block, 0, block.count, bits));
}

Key SearchedRow::race(const Query& query, std::uint64_t bits) {
  if (covers(query)) return race_shortlist(query, bits);
  const std::span<const Run> runs = runs_of(query);
  sum_runs(runs, query);
  RaceRunner blocks(bits, RaceLevel::block);
  for (std::int32_t i = 0; i < std::ssize(runs); ++i) {
    blocks.enter(run_amounts_[i], runs[i].base / block_size);
  }
  if (blocks.winner() == no_key) return no_key;
  const Run block = row_.block(token_of(blocks.winner()));
  measured_.take(block, query);
  return race_tokens(block, 0, block.count, bits);
}

Key SearchedRow::race_shortlist(const Query& query, std::uint64_t bits) {
  const Run list = shortlist_.run();
  measured_.take(list, query);
  const std::span<const std::uint64_t> amounts = measured_.amounts();
  RaceRunner blocks(bits, RaceLevel::block);
  for (std::int32_t i = 0; i < list.count;) {
    const std::int32_t block = list.token(i) / block_size;
    const Token block_end = (block + 1) * block_size;
    std::uint64_t mass = 0;
    for (; i < list.count && list.token(i) < block_end; ++i) mass += amounts[i];
    blocks.enter(mass, block);
  }
  if (blocks.winner() == no_key) return no_key;
  const auto index_of_block = [&](std::int32_t block) {
    return static_cast<std::int32_t>(
        std::lower_bound(list.offsets, list.offsets + list.count, block * block_size) -
        list.offsets);
  };
  const std::int32_t winner = token_of(blocks.winner());
  return race_tokens(list, index_of_block(winner), index_of_block(winner + 1), bits);
}

/// Among the entries `first` to `end` of the run that was measured last.
Key SearchedRow::race_tokens(const Run& run, std::int32_t first, std::int32_t end,
                             std::uint64_t bits) const {
  const std::span<const std::uint64_t> amounts = measured_.amounts();
  RaceRunner tokens(bits, RaceLevel::token);
  for (std::int32_t i = first; i < end; ++i) tokens.enter(amounts[i], run.token(i));
  return tokens.winner();
}

Totals SearchedRow::summarize(const Query& query, std::int32_t* mask) {
  const std::span<const Run> runs = runs_of(query);
  const Totals totals = routines_.summarize(runs, query, run_amounts_.data(), run_marks_.data());
  summed_.reset();
  if (!query.reweighting.active())
    summed_ = Summed{query.survivors, query.weigher.scale, totals.amount};
  if (mask != nullptr) write_mask(runs, covers(query), mask);
  return totals;
}

void SearchedRow::write_mask(std::span<const Run> runs, bool listed, std::int32_t* mask) const {
  static_assert(std::endian::native == std::endian::little, "marks are copied as mask words");
  constexpr std::int32_t block_words = block_size / 32;
  const auto words = static_cast<std::int32_t>(mask_words(row_.size()));
  std::fill_n(mask, words, 0);
  for (std::int32_t i = 0; i < std::ssize(runs); ++i) {
    const Marks& marks = run_marks_[i];
    if (!listed) {
      const std::int32_t first = runs[i].base / 32;
      std::memcpy(mask + first, marks.data(), smaller(block_words, words - first) * sizeof *mask);
      continue;
    }
    for (std::int32_t word = 0; word < std::ssize(marks); ++word) {
      for (std::uint64_t bits = marks[word]; bits != 0; bits &= bits - 1) {
        const Token token = runs[i].token(word * 64 + std::countr_zero(bits));
        mask[token / 32] |= static_cast<std::int32_t>(1U << token % 32);
      }
    }
  }
}

void SearchedRow::write_probabilities(const Query& query, std::uint64_t total, float* out) {
  std::fill_n(out, row_.size(), 0.F);
  const auto divisor = static_cast<float>(total);
  for (const Run& run : runs_of(query)) {
    measured_.take(run, query);
    for (std::int32_t i = 0; i < run.count && run.token(i) < row_.size(); ++i) {
      const auto amount = static_cast<std::int64_t>(measured_.amounts()[i]);
      out[run.token(i)] = static_cast<float>(amount) / divisor;
    }
  }
}

}  // namespace tombola::kernels
