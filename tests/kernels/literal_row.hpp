#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/cpu/half.hpp"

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

 private:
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
