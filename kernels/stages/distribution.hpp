#pragma once

#include "kernels/stages/draw_input.hpp"
#include "kernels/stages/survivors.hpp"

namespace tombola::kernels {

TOMBOLA_SHARED float logprob_of(float logit, const Weigher& weigher, double log2_mass) {
  return narrowed(((double{logit} - weigher.top) * weigher.scale - log2_mass) * ln_2);
}

/// What the token is drawn from: the survivors, reweighted if adaptive-p is on.
template <class Row>
class Distribution {
 public:
  TOMBOLA_SHARED explicit Distribution(const Survivors<Row>& survivors) : survivors_(survivors) {}

  TOMBOLA_SHARED_COLD void reweight_towards(float target) {
    const std::uint64_t mass = survivors_.mass();
    // A lone token can score so low that its weight has too few bits for a logprob of 0.
    if (mass == full_weight && row().totals(survivors_.query(Measure::count)).count == 1) return;
    reweighting_ = {.inverse_total = 1 / static_cast<float>(mass), .target = target};
    // No score passes 0, nor the best token's if even that one falls short of the target.
    const auto best = static_cast<float>(full_weight);
    const float top = best * reweighting_.inverse_total < target ? reweighting_.score(best) : 0;
    reweighting_.weigher = Weigher::make(top, static_cast<float>(log2_e));
  }

  TOMBOLA_SHARED_COLD Token draw(const Program& program, std::uint64_t bits) const {
    if (!reweighting_.active() && !program.gumbel) return survivors_.draw(bits);
    if (survivors_.only_best()) return token_of(survivors_.best());
    if constexpr (races<Row>) {
      if (!reweighting_.active() && survivors_.whole_row()) {
        return row().race_row(survivors_.weigher(), bits);
      }
    }
    return token_of(draw_from(query(Order::id), program, bits));
  }

  /// Accepts the draft with probability min(1, p / q), or else draws from max(0, p - q).
  TOMBOLA_SHARED_COLD void verify_by_rejection(const DrawInput& input, DrawResult& result) {
    const float drafted = input.draft.probability(input.token);
    if (!(drafted >= 0 && drafted <= 1)) {
      result.code = Code::bad_logits;
      return;
    }
    result.token = input.token;
    result.accepted =
        drafted > 0 && unit_interval(input.random.acceptance) * drafted < probability(input.token);
    if (result.accepted) return;
    Query residual = query(Order::id);
    residual.measure = Measure::reweighted;
    residual.draft = input.draft;
    residual.draft_total = static_cast<double>(total());
    const Key key = draw_from(residual, input.program, input.random.redraw);
    // Nothing is left only where p and q differ by rounding alone.
    result.token = key != no_key ? token_of(key) : draw(input.program, input.random.redraw);
  }

  TOMBOLA_SHARED_COLD float probability(Token token) {
    return query(Order::rank).probability(row().logit(token), token, total());
  }

  TOMBOLA_SHARED_COLD void write_probabilities(float* out) {
    row().write_probabilities(query(Order::rank), total(), out);
  }

  /// Returns the entropy in nats, and writes the survivors to `mask` if that is set. It comes
  /// before the draw, which can then use the same pass over the row.
  TOMBOLA_SHARED float summarize(std::int32_t* mask) {
    Query all = query(Order::rank);
    all.measure = Measure::entropy;
    Totals totals;
    if constexpr (summarizes<Row>) {
      totals = row().summarize(all, mask);
    } else {
      totals = row().totals(all);
    }
    if (reweighting_.active() || !survivors_.whole_row()) total_ = totals.amount;
    return Entropy::of(totals).nats();
  }

  /// Negative infinity for a token that did not survive.
  TOMBOLA_SHARED float logprob(Token token) {
    const float logit = row().logit(token);
    return survives(logit, token) ? logprob_at(ranking().order_key(logit, token), log2_total())
                                  : -infinity;
  }

  /// Writes the logprobs of `outputs.named_tokens`. Unless `cut`, only a logit of negative infinity
  /// counts as banned, however far down the row a token is.
  TOMBOLA_SHARED_COLD void write_named(const Outputs& outputs, bool cut) {
    const double log2_mass = log2_total();
    const Query order = ranking();
    for (std::int32_t i = 0; i < outputs.named_count; ++i) {
      const Token token = outputs.named_tokens[i];
      const float logit = row().logit(token);
      const bool counts = cut ? survives(logit, token) : logit != -infinity;
      store_once(outputs.named_logprobs + i,
                 counts ? logprob_at(order.order_key(logit, token), log2_mass) : -infinity);
    }
  }

  /// `result.token` need not be a survivor. If `cut`, it then ranks after them all. Otherwise it
  /// has a logprob of its own, since a bias can lift a token from far down the raw row.
  TOMBOLA_SHARED_COLD void report(std::int32_t top_count, bool cut, DrawResult& result,
                                  TokenLogprob* top) {
    const double log2_mass = log2_total();
    Query order = ranking();
    const float logit = row().logit(result.token);
    Key key = order.order_key(saturated(logit), result.token);
    result.logprob = logprob_at(key, log2_mass);
    if (cut && !survives(logit, result.token)) {
      result.logprob = -infinity;
      key = no_key;
    }

    const Ranked best = top_count > 0 ? row().ranked(order, top_count) : Ranked{};
    result.top_count = best.count;
    share_out(best.count, [&](std::int32_t i) {
      top[i] = {token_of(best.keys[i]), logprob_at(best.keys[i], log2_mass)};
    });
    for (std::int32_t i = 0; i < best.count; ++i) {
      if (best.keys[i] == key) result.rank = i + 1;
    }
    if (result.rank != 0) return;
    KeyRange& ahead = reweighting_.active() ? order.window : order.survivors;
    ahead.last = cut ? larger(ahead.last, key + 1) : key + 1;
    result.rank = row().count(order) + 1;
  }

 private:
  TOMBOLA_SHARED Row& row() const { return survivors_.row(); }

  TOMBOLA_SHARED Query query(Order order) const {
    Query query = survivors_.query(Measure::weight, order);
    if (reweighting_.active()) {
      query.measure = Measure::reweighted;
      query.reweighting = reweighting_;
    }
    return query;
  }

  /// Counts the survivors, likeliest first.
  TOMBOLA_SHARED Query ranking() const {
    Query ranking = query(reweighting_.active() ? Order::likeliest : Order::rank);
    ranking.measure = Measure::count;
    return ranking;
  }

  TOMBOLA_SHARED Key draw_from(const Query& by_id, const Program& program,
                               std::uint64_t bits) const {
    if constexpr (races<Row>) {
      if (program.gumbel) return row().race(by_id, bits);
    }
    return row().select(by_id, {Goal::Kind::random, bits});
  }

  TOMBOLA_SHARED bool survives(float logit, Token token) const {
    return survivors_.query(Measure::count).survivors.contains(make_key(logit, token));
  }

  TOMBOLA_SHARED float logprob_at(Key order_key, double log2_mass) const {
    const Weigher& weigher = reweighting_.active() ? reweighting_.weigher : survivors_.weigher();
    return logprob_of(value_of(order_key), weigher, log2_mass);
  }

  TOMBOLA_SHARED double log2_total() { return log2_of_mass(total()); }

  TOMBOLA_SHARED std::uint64_t total() {
    if (total_ == 0) {
      total_ = reweighting_.active() ? row().totals(query(Order::rank)).amount : survivors_.mass();
    }
    return total_;
  }

  const Survivors<Row>& survivors_;
  Reweighting reweighting_;
  std::uint64_t total_ = 0;
};

}  // namespace tombola::kernels
