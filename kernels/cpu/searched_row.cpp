#include "kernels/cpu/searched_row.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace tombola::kernels {
namespace {

/// After this many wrong guesses, a sampled search lists all that is left.
constexpr int max_guesses = 4;

/// How far below the best logit a bisection looks, and for how long.
constexpr float bisected_gap = 32;
constexpr int max_bisections = 18;

void narrow(Query& query, KeyRange range) {
  KeyRange& keys = query.order == Order::rank ? query.survivors : query.window;
  keys = {smaller(keys.first, range.first), larger(keys.last, range.last)};
}

}  // namespace

SearchedRow::SearchedRow(const Routines& routines)
    : routines_(routines), row_(routines), shortlist_(routines), measured_(routines) {}

void SearchedRow::bind(const CpuRow& row) {
  source_ = row;
  const std::int32_t blocks = row.vocabulary_size / block_size + 1;
  sample_.reserve(row.vocabulary_size);
  measured_.reserve(blocks * block_size);
  bracketed_.reserve(blocks * block_size);
  runs_.reserve(blocks);
  run_amounts_.reserve(blocks);
  block_masses_.reserve(blocks);
  listed_blocks_.reserve(blocks + 1);
  run_marks_.reserve(blocks);
  running_mass_.reserve(blocks);
}

Key SearchedRow::open(const Opening& opening) {
  const CpuRow row =
      opening.edited ? source_ : CpuRow{source_.logits, source_.dtype, source_.vocabulary_size};
  // History then costs a look-up for each token on the shortlist, however many tokens it edits.
  const bool defer = opening.mass_scale == 0 && !row.rule.may_raise && !row.rule.only_allowed &&
                     row.mask == nullptr && opening.count <= row.vocabulary_size / block_size / 2;
  row_.bind(row, defer);
  shortlist_.reset(row.vocabulary_size);
  mass_scale_ = 0;
  summed_.reset();
  if (!row_.read(opening.mass_scale)) return nan_key;

  if (row_.deferred()) {
    const Query all = all_tokens(Measure::count);
    if (select_by_maxima(all, larger(opening.count, 1)) != no_key) {
      measured_.take(shortlist_.run(), all);
      return std::ranges::max(measured_.keys());
    }
    row_.settle();
  }
  return best_of_maxima();
}

Key SearchedRow::best_of_maxima() {
  const float maximum = row_.maximum();
  if (maximum == -infinity) return no_key;
  const std::int32_t block = row_.blocks_reaching(maximum).front();
  routines_.find(row_.block(block), maximum, bracketed_.from(0));
  return make_key(maximum, bracketed_.tokens[0]);
}

std::uint64_t SearchedRow::row_mass(const Weigher& weigher) {
  if (weigher.scale != mass_scale_) {
    const std::uint64_t* sums = row_.sums(weigher.scale);
    measured_.take(row_.maxima(), all_tokens(Measure::weight, weigher));
    std::uint64_t mass = 0;
    for (std::int32_t block = 0; block < row_.block_count(); ++block) {
      mass += scaled_block_sum(sums[block], measured_.amounts()[block]);
      running_mass_[block] = mass;
    }
    mass_scale_ = weigher.scale;
  }
  return running_mass_[row_.block_count() - 1];
}

Token SearchedRow::draw_row(const Weigher& weigher, std::uint64_t bits) {
  std::uint64_t rest = multiply_high(bits, row_mass(weigher));
  const std::uint64_t* running = running_mass_.data();
  const auto index = static_cast<std::int32_t>(
      std::upper_bound(running, running + row_.block_count(), rest) - running);
  if (index > 0) rest -= running[index - 1];

  const float maximum = row_.maxima().logits[index];
  const std::uint64_t factor = weigher.weight(maximum);
  const Run block = row_.block(index);
  const Weigher local{block_top(maximum), weigher.scale, weigher.lowest};
  measured_.take(block, all_tokens(Measure::weight, local));
  std::int32_t offset = 0;
  for (std::uint64_t sum = 0; offset < block_size - 1; ++offset) {
    sum += measured_.amounts()[offset];
    if (scaled_block_sum(sum, factor) > rest) break;
  }
  return block.token(offset);
}

/// Runs that hold all of the query's tokens: the shortlist if it can, and otherwise blocks.
std::span<const Run> SearchedRow::runs_of(const Query& query) {
  Run* end = runs_.data();
  if (covers(query)) {
    const Run list = shortlist_.run();
    for (std::int32_t i = 0; i < list.count; i += block_size) {
      *end++ = {list.logits + i, list.offsets + i, 0, smaller(block_size, list.count - i)};
    }
  } else {
    row_.settle();
    for (std::int32_t block = 0; block < row_.block_count(); ++block) {
      if (row_.reaches(block, query.survivors.last)) *end++ = row_.block(block);
    }
  }
  return {runs_.data(), end};
}

std::uint64_t SearchedRow::sum_runs(std::span<const Run> runs, const Query& query) {
  const std::optional<Summed> summed = std::exchange(summed_, std::nullopt);
  if (summed && summed->answers(query)) return summed->total;
  routines_.sum(runs, query, run_amounts_.data());
  return std::reduce(run_amounts_.data(), run_amounts_.data() + runs.size());
}

Split SearchedRow::measure_bracket(const Query& query, KeyRange bracket) {
  const Split split = routines_.split(runs_of(query), query, bracket, bracketed_.from(0));
  bracketed_.close(split.count);
  measured_.take(bracketed_.run(), query);
  return split;
}

Totals SearchedRow::totals(const Query& query) { return routines_.totals(runs_of(query), query); }

Key SearchedRow::select(const Query& query, Goal goal) {
  if (query.order == Order::id) return select_by_id(query, goal);
  const bool absolute = goal.kind == Goal::Kind::amount;
  if (absolute && query.order == Order::rank && query.survivors.last < shortlist_.floor()) {
    if (const Key key = select_by_maxima(query, goal.value); key != no_key) return key;
  }
  if (covers(query)) {
    measured_.take(shortlist_.run(), query);
    return measured_.select(goal.amount(measured_.total()));
  }

  if (absolute && query.measure == Measure::count) return select_by_sample(query, {goal.value});
  // The total only aims the search for an absolute goal, so the row's mass is near enough.
  const bool weighed = query.measure == Measure::weight && query.weigher.scale == mass_scale_;
  const std::uint64_t total =
      absolute && weighed ? running_mass_[row_.block_count() - 1] : sum_runs(runs_of(query), query);
  const std::uint64_t wanted = goal.amount(total);
  return select_by_sample(query, {wanted, total - smaller(total, wanted)});
}

Key SearchedRow::select_by_id(const Query& query, Goal goal) {
  const std::span<const Run> runs = runs_of(query);
  std::uint64_t wanted = goal.amount(sum_runs(runs, query));
  std::size_t index = 0;
  for (; index < runs.size() && run_amounts_.data()[index] < wanted; ++index) {
    wanted -= run_amounts_.data()[index];
  }
  if (index == runs.size()) return no_key;
  measured_.take(runs[index], query);
  const std::span<const std::uint64_t> amounts = measured_.amounts();
  for (index = 0; index + 1 < amounts.size() && amounts[index] < wanted; ++index) {
    wanted -= amounts[index];
  }
  return measured_.keys()[index];
}

/// For rank order. `no_key` means only that the shortlist does not reach far enough.
Key SearchedRow::select_in_shortlist(Query query, std::uint64_t wanted) {
  narrow(query, {.last = shortlist_.floor()});
  measured_.take(shortlist_.run(), query);
  return measured_.select(wanted);
}

/// A key at or a little below the one where the maxima alone reach `sought`, or `no_key`.
Key SearchedRow::floor_of_maxima(const Query& query, std::uint64_t sought) {
  const Run maxima = row_.maxima();
  if (query.measure == Measure::count) {
    if (sought > static_cast<std::uint64_t>(maxima.count)) return no_key;
    // A bisection is several times quicker than a select, where it is not stopped by ties.
    const auto least = static_cast<std::int32_t>(sought);
    float high = row_.maximum();
    float low = high - bisected_gap;
    for (int step = 0; step < max_bisections && low < high; ++step) {
      const float middle = high - (high - low) / 2;
      const std::int32_t count = routines_.count_reaching(maxima, middle);
      if (count >= least && count <= least + least / 16 + 1) return last_key_at(middle);
      (count < least ? high : low) = middle;
    }
  }
  measured_.take(maxima, query);
  return measured_.select(sought);
}

/// For rank order. The maxima are some of the tokens, so where they alone reach the goal is a
/// bound on where all the tokens do. `no_key` means only that this did not find the answer.
Key SearchedRow::select_by_maxima(const Query& query, std::uint64_t wanted) {
  Key key = select_in_shortlist(query, wanted);
  // Deferred edits may lower any of the maxima, so it takes more of them, and perhaps more again.
  std::uint64_t sought = row_.deferred() ? wanted + wanted / 4 + 8 : wanted;
  for (; key == no_key && query.survivors.last < shortlist_.floor(); sought *= 3) {
    const Key floor = floor_of_maxima(query, sought);
    if (floor == no_key || !shortlist_.cover(row_, larger(floor, query.survivors.last))) break;
    key = select_in_shortlist(query, wanted);
  }
  return key;
}

Key SearchedRow::select_by_sample(Query query, Crossing crossing) {
  row_.settle();
  sample_.take(row_);
  for (int guess = 0;; ++guess) {
    const KeyRange bracket =
        guess < max_guesses ? sample_.bracket(query, crossing, measured_) : KeyRange{};
    // Near the top of the row, a shortlist saves weighing all of it, now and for the draw.
    if (query.order == Order::rank && bracket.last != no_key &&
        sample_.count_above(bracket.last) < row_.size() / 16 &&
        shortlist_.cover(row_, bracket.last)) {
      if (const Key key = select_in_shortlist(query, crossing.wanted); key != no_key) return key;
    }

    const std::uint64_t ahead = measure_bracket(query, bracket).ahead;
    if (ahead >= crossing.wanted) {
      narrow(query, {.last = bracket.first + 1});
      crossing.behind = ahead - crossing.wanted;
      continue;
    }
    crossing.wanted -= ahead;
    const std::uint64_t within = measured_.total();
    if (within >= crossing.wanted) return measured_.select(crossing.wanted);
    if (bracket.last == no_key) return no_key;
    narrow(query, {.first = bracket.last - 1});
    crossing.wanted -= within;
  }
}

Ranked SearchedRow::ranked(const Query& query, int count) {
  Query best = query;
  narrow(best, {.last = select(query, {.value = static_cast<std::uint64_t>(count)})});
  const std::int32_t found = measure_bracket(best, {}).count;
  std::ranges::sort(measured_.keys(), std::greater<>());
  return {measured_.keys().data(), found};
}

}  // namespace tombola::kernels
