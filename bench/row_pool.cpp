#include "bench/row_pool.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "bench/suite.hpp"

namespace tombola::bench {
namespace {

/// A peer's f32 sums may put a boundary this far, relatively, from where it is.
constexpr double slack = 1e-3;

std::ptrdiff_t count_survivors(std::span<const float> by_rank, std::span<const double> mass_before,
                               const Params& params) {
  if (params.temperature == 0) return 1;
  const double lowest = by_rank[0] + params.temperature * std::log(params.min_p * (1 - slack));
  std::ptrdiff_t count = std::partition_point(by_rank.begin(), by_rank.end(),
                                              [&](float logit) { return logit >= lowest; }) -
                         by_rank.begin();
  if (params.top_k > 0) count = std::min<std::ptrdiff_t>(count, params.top_k);
  const double enough = mass_before[count] * params.top_p * (1 + slack);
  return std::lower_bound(mass_before.begin(), mass_before.begin() + count, enough) -
         mass_before.begin();
}

}  // namespace

RowPool::RowPool(RowKind kind, DType dtype)
    : dtype_(dtype), bytes_(narrow(make_rows(kind, size), dtype)) {}

std::span<const std::byte> RowPool::row(std::size_t index) const {
  const std::size_t row_bytes = bytes_.size() / size;
  return bytes().subspan(index % size * row_bytes, row_bytes);
}

const RowPool::Ranking& RowPool::ranking(std::size_t index, double temperature) {
  Ranking& ranking = rankings_[index % size];
  if (ranking.by_id.empty()) {
    ranking.by_rank = ranking.by_id = widen(row(index), dtype_);
    std::sort(ranking.by_rank.begin(), ranking.by_rank.end(), std::greater());
  }
  if (temperature != 0 && temperature != ranking.temperature) {
    ranking.temperature = temperature;
    ranking.mass_before.assign(1, 0);
    for (const float logit : ranking.by_rank) {
      const double weight = std::exp((logit - ranking.by_rank[0]) / temperature);
      ranking.mass_before.push_back(ranking.mass_before.back() + weight);
    }
  }
  return ranking;
}

void RowPool::check_draws(std::span<const Token> tokens, const Params& params) {
  double place_sum = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const Ranking& row = ranking(index, params.temperature);
    const Token token = tokens[index];
    const auto refuse = [&] {
      require(false, "token " + std::to_string(token) + " is no survivor of its row");
    };
    if (token < 0 || token >= std::ssize(row.by_id)) refuse();
    const std::ptrdiff_t survivors = count_survivors(row.by_rank, row.mass_before, params);
    const auto first = row.by_rank.begin();
    const auto tied = std::equal_range(first, first + survivors, row.by_id[token], std::greater());
    if (tied.first == tied.second) refuse();
    if (params.temperature == 0) continue;
    place_sum += (row.mass_before[tied.first - first] + row.mass_before[tied.second - first]) / 2 /
                 row.mass_before[survivors];
  }
  if (params.temperature == 0) return;
  // The middle of a fair draw's share of the mass has mean 1/2 and variance at most 1/12.
  const auto count = static_cast<double>(tokens.size());
  require(std::abs(place_sum / count - 0.5) <= 5 / std::sqrt(12 * count),
          "the tokens are too likely, or too unlikely, to be fair draws");
}

}  // namespace tombola::bench
