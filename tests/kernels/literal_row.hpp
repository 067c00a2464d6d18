#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/stages/half.hpp"
#include "kernels/stages/race.hpp"
#include "protocol/mask.hpp"

namespace tombola::testing {

using namespace kernels;

/// Answers the questions of query.hpp word for word, with loops and sorts.
class LiteralRow {
 public:
  explicit LiteralRow(const CpuRow& row) : row_(row), logits_(row.vocabulary_size) {}

  Key open(const Opening& opening) {
    Key best = no_key;
    for (Token token = 0; token < size(); ++token) {
      float value = load_logit(row_.logits, row_.dtype, token);
      if (std::isnan(value)) return nan_key;
      value = smaller(value, FLT_MAX);
      if (opening.edited) {
        value = row_.rule.apply(value, row_.edits != nullptr ? row_.edits->get(token) : Edit{});
        if (row_.mask != nullptr && ((row_.mask[token / 32] >> (token % 32)) & 1) == 0) {
          value = -infinity;
        }
      }
      logits_[token] = value;
      if (value != -infinity) best = larger(best, make_key(value, token));
    }
    return best;
  }

  float logit(Token token) const { return logits_[token]; }

  std::uint64_t row_mass(const Weigher& weigher) const { return running_mass(weigher).back(); }

  Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    const std::vector<std::uint64_t> running = running_mass(weigher);
    return static_cast<Token>(
        std::upper_bound(running.begin(), running.end(), multiply_high(bits, running.back())) -
        running.begin());
  }

  std::int32_t count(const Query& query) const { return totals(query).count; }

  Totals totals(const Query& query) const {
    Totals totals;
    for (Token token = 0; token < size(); ++token) {
      if (!query.contains(logit(token), token)) continue;
      totals.amount += query.amount(logit(token), token);
      totals.moment += query.moment(logit(token));
      totals.first = larger(totals.first, query.order_key(logit(token), token));
      totals.last = smaller(totals.last, query.order_key(logit(token), token));
      ++totals.count;
    }
    return totals;
  }

  Key select(const Query& query, Goal goal) {
    const std::uint64_t wanted = goal.amount(totals(query).amount);
    std::uint64_t sum = 0;
    sort_keys(query);
    for (const Key key : keys_) {
      sum += query.amount(logit(token_of(key)), token_of(key));
      if (sum >= wanted) return key;
    }
    return no_key;
  }

  Ranked ranked(const Query& query, int count) {
    sort_keys(query);
    return {keys_.data(), std::min(count, static_cast<int>(keys_.size()))};
  }

  void write_probabilities(const Query& query, std::uint64_t total, float* out) const {
    for (Token token = 0; token < size(); ++token) {
      out[token] = query.probability(logit(token), token, total);
    }
  }

  Key race(const Query& query, std::uint64_t bits) const {
    std::vector<std::uint64_t> masses(size() / block_size + 1);
    std::vector<std::uint64_t> amounts(size());
    for (Token token = 0; token < size(); ++token) {
      if (query.contains(logit(token), token)) amounts[token] = query.amount(logit(token), token);
      masses[token / block_size] += amounts[token];
    }
    return race_twice(masses, amounts, bits);
  }

  Token race_row(const Weigher& weigher, std::uint64_t bits) const {
    const std::vector<std::uint64_t> running = running_mass(weigher);
    std::vector<std::uint64_t> masses(size() / block_size + 1);
    std::vector<std::uint64_t> weights(size());
    for (Token token = 0; token < size(); ++token) {
      weights[token] = weigher.weight(logit(token));
      masses[token / block_size] += running[token] - (token > 0 ? running[token - 1] : 0);
    }
    return token_of(race_twice(masses, weights, bits));
  }

  Totals summarize(const Query& query, std::int32_t* mask) const {
    if (mask != nullptr) std::fill_n(mask, mask_words(size()), 0);
    for (Token token = 0; mask != nullptr && token < size(); ++token) {
      if (query.contains(logit(token), token))
        mask[token / 32] |= static_cast<int>(1U << token % 32);
    }
    return totals(query);
  }

 private:
  static Key race_twice(const std::vector<std::uint64_t>& masses,
                        const std::vector<std::uint64_t>& amounts, std::uint64_t bits) {
    const auto winner = [](const Race& race, const std::vector<std::uint64_t>& all, int first,
                           int count) {
      Key best = no_key;
      for (int id = first; id < first + count && id < std::ssize(all); ++id) {
        best = larger(best, race.key(all[id], id, Race::word_of(race.words(id / 4), id)));
      }
      return best;
    };
    const Key block = winner({bits, RaceLevel::block}, masses, 0, static_cast<int>(masses.size()));
    if (block == no_key) return no_key;
    return winner({bits, RaceLevel::token}, amounts, token_of(block) * block_size, block_size);
  }

  Token size() const { return row_.vocabulary_size; }

  void sort_keys(const Query& query) {
    keys_.clear();
    for (Token token = 0; token < size(); ++token) {
      if (query.contains(logit(token), token))
        keys_.push_back(query.order_key(logit(token), token));
    }
    std::sort(keys_.begin(), keys_.end(), std::greater<>());
  }

  std::vector<std::uint64_t> running_mass(const Weigher& weigher) const {
    std::vector<std::uint64_t> running;
    for (Token begin = 0; begin < size(); begin += block_size) {
      const Token end = std::min(begin + block_size, size());
      const float maximum = *std::max_element(logits_.begin() + begin, logits_.begin() + end);
      const Weigher local{block_top(maximum), weigher.scale, weigher.lowest};
      const std::uint64_t before = running.empty() ? 0 : running.back();
      const std::uint64_t factor = weigher.weight(maximum);
      std::uint64_t sum = 0;
      for (Token token = begin; token < end; ++token) {
        sum += local.weight(logit(token));
        running.push_back(before + scaled_block_sum(sum, factor));
      }
    }
    return running;
  }

  CpuRow row_;
  std::vector<float> logits_;
  std::vector<Key> keys_;
};

}  // namespace tombola::testing
