// The questions of `SearchedRow` that come after the stages: races, and what a row reports.

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/cpu/race_runner.hpp"
#include "kernels/cpu/searched_row.hpp"
#include "protocol/mask.hpp"

namespace tombola::kernels {

Token SearchedRow::race_row(const Weigher& weigher, std::uint64_t bits) {
  row_mass(weigher);
  std::adjacent_difference(running_mass_.data(), running_mass_.data() + row_.block_count(),
                           block_masses_.data());
  return token_of(race_tokens(race_blocks(bits), all_tokens(Measure::weight, weigher), bits));
}

Key SearchedRow::race(const Query& query, std::uint64_t bits) {
  if (covers(query)) return race_shortlist(query, bits);
  const std::span<const Run> runs = runs_of(query);
  sum_runs(runs, query);
  std::fill_n(block_masses_.data(), row_.block_count(), 0);
  for (std::int32_t i = 0; i < std::ssize(runs); ++i) {
    block_masses_[runs[i].base / block_size] = run_amounts_[i];
  }
  return race_tokens(race_blocks(bits), query, bits);
}

/// By `block_masses_`.
Key SearchedRow::race_blocks(std::uint64_t bits) const {
  RaceRunner blocks(bits, RaceLevel::block);
  blocks.enter_all(routines_, {block_masses_.data(), block_masses_.data() + row_.block_count()}, 0);
  return blocks.winner();
}

Key SearchedRow::race_tokens(Key winning_block, const Query& query, std::uint64_t bits) {
  if (winning_block == no_key) return no_key;
  const Run block = row_.block(token_of(winning_block));
  measured_.take(block, query);
  RaceRunner tokens(bits, RaceLevel::token);
  tokens.enter_all(routines_, measured_.amounts(), block.base);
  return tokens.winner();
}

Key SearchedRow::race_shortlist(const Query& query, std::uint64_t bits) {
  const Run list = shortlist_.run();
  measured_.take(list, query);
  const Key block = race_listed_blocks(list, bits);
  if (block == no_key) return no_key;
  const Token first = token_of(block) * block_size;
  auto i = static_cast<std::int32_t>(
      std::lower_bound(list.offsets, list.offsets + list.count, first) - list.offsets);
  RaceRunner tokens(bits, RaceLevel::token);
  for (; i < list.count && list.token(i) < first + block_size; ++i) {
    tokens.enter(measured_.amounts()[i], list.token(i));
  }
  return tokens.winner();
}

/// The list has just been measured.
Key SearchedRow::race_listed_blocks(Run list, std::uint64_t bits) {
  // Lists the tokens' blocks from entry 1 on, with no branch for a token.
  const std::uint64_t* const amounts = measured_.amounts().data();
  ListedBlock* const listed = listed_blocks_.data();
  ListedBlock latest = listed[0] = {.mass_so_far = 0, .block = -1};
  std::ptrdiff_t count = 0;
  for (std::ptrdiff_t i = 0; i < list.count; ++i) {
    const std::int32_t block = list.offsets[i] >> std::countr_zero(unsigned{block_size});
    count += static_cast<std::ptrdiff_t>(block != latest.block);
    listed[count] = latest = {latest.mass_so_far + amounts[i], block};
  }
  const auto mass_of = [listed](std::ptrdiff_t i) {
    return listed[i].mass_so_far - listed[i - 1].mass_so_far;
  };

  // With this many blocks, it is quicker to make the random words of all blocks in bulk.
  if (count > row_.block_count() / 4) {
    std::fill_n(block_masses_.data(), row_.block_count(), 0);
    for (std::ptrdiff_t i = 1; i <= count; ++i) block_masses_[listed[i].block] = mass_of(i);
    return race_blocks(bits);
  }
  RaceRunner blocks(bits, RaceLevel::block);
  for (std::ptrdiff_t i = 1; i <= count; ++i) blocks.enter(mass_of(i), listed[i].block);
  return blocks.winner();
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
