#pragma once

#include <optional>

#include "kernels/cpu/sample.hpp"
#include "kernels/cpu/shortlist.hpp"

namespace tombola::kernels {

/// Answers the questions of query.hpp for a row in host memory.
///
/// Opening reads the row once and keeps each block's maximum. Most questions concern a few of the
/// best tokens: the maxima say how far down to look and in which blocks, and a shortlist holds what
/// is found. The other questions take a vector pass over the row, with a sample to aim it.
class SearchedRow {
 public:
  explicit SearchedRow(const Routines& routines);

  /// Allocates only for a larger vocabulary than any before.
  void bind(const CpuRow& row);

  Key open(const Opening& opening);
  float logit(Token token) const { return row_.logit(token); }
  std::uint64_t row_mass(const Weigher& weigher);
  Token draw_row(const Weigher& weigher, std::uint64_t bits);
  Totals totals(const Query& query);
  std::int32_t count(const Query& query) { return totals(query).count; }
  Key select(const Query& query, Goal goal);
  Ranked ranked(const Query& query, int count);
  void write_probabilities(const Query& query, std::uint64_t total, float* out);
  Key race(const Query& query, std::uint64_t bits);
  Token race_row(const Weigher& weigher, std::uint64_t bits);
  Totals summarize(const Query& query, std::int32_t* mask);

 private:
  /// A block of the shortlist's tokens.
  struct ListedBlock {
    std::uint64_t mass_so_far;  ///< Its own, and that of the blocks before it.
    std::int32_t block;
  };

  /// The weights that `summarize` has left in `run_amounts_`, which the draw after it needs too.
  struct Summed {
    KeyRange survivors;
    float scale = 0;
    std::uint64_t total = 0;

    bool answers(const Query& query) const {
      return query.measure == Measure::weight && query.order == Order::id &&
             query.survivors.first == survivors.first && query.survivors.last == survivors.last &&
             query.window.first == nan_key && query.window.last == no_key &&
             query.weigher.scale == scale;
    }
  };

  static Query all_tokens(Measure measure, const Weigher& weigher = {}) {
    return {.survivors = {nan_key, last_key_at(-FLT_MAX)}, .measure = measure, .weigher = weigher};
  }

  Key best_of_maxima();
  bool covers(const Query& query) { return shortlist_.cover(row_, query.survivors.last); }
  std::span<const Run> runs_of(const Query& query);
  std::uint64_t sum_runs(std::span<const Run> runs, const Query& query);
  Split measure_bracket(const Query& query, KeyRange bracket);

  Key select_by_id(const Query& query, Goal goal);
  Key select_in_shortlist(Query query, std::uint64_t wanted);
  Key floor_of_maxima(const Query& query, std::uint64_t sought);
  Key select_by_maxima(const Query& query, std::uint64_t wanted);
  Key select_by_sample(Query query, Crossing crossing);

  Key race_shortlist(const Query& query, std::uint64_t bits);
  Key race_listed_blocks(Run list, std::uint64_t bits);
  Key race_blocks(std::uint64_t bits) const;
  Key race_tokens(Key winning_block, const Query& query, std::uint64_t bits);
  void write_mask(std::span<const Run> runs, bool listed, std::int32_t* mask) const;

  const Routines& routines_;
  CpuRow source_;
  EditedRow row_;
  Shortlist shortlist_;
  Sample sample_;
  Measured measured_;
  TokenList bracketed_;
  Buffer<Run> runs_;
  Buffer<std::uint64_t> run_amounts_;
  Buffer<std::uint64_t> block_masses_;
  Buffer<ListedBlock> listed_blocks_;
  Buffer<Marks> run_marks_;
  std::optional<Summed> summed_;

  Buffer<std::uint64_t> running_mass_;  ///< By block, at `mass_scale_`.
  float mass_scale_ = 0;
};

}  // namespace tombola::kernels
