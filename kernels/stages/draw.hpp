#pragma once

// A row from its logits to its token, on any back end.

#include "kernels/stages/draw_input.hpp"
#include "kernels/stages/stages.hpp"

namespace tombola::kernels {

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

  TOMBOLA_SHARED_COLD Token draw(std::uint64_t bits) const {
    if (!reweighting_.active()) return survivors_.draw(bits);
    return token_of(row().select(query(Order::id), {Goal::Kind::random, bits}));
  }

  /// Accepts the draft with probability min(1, p / q), or else draws from max(0, p - q).
  TOMBOLA_SHARED_COLD void verify_by_rejection(const DrawInput& input, DrawResult& result) {
    const float drafted = input.draft_probabilities[input.token];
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
    residual.draft = input.draft_probabilities;
    residual.draft_total = static_cast<double>(total());
    const Key key = row().select(residual, {Goal::Kind::random, input.random.redraw});
    // Nothing is left only where p and q differ by rounding alone.
    result.token = key != no_key ? token_of(key) : draw(input.random.redraw);
  }

  TOMBOLA_SHARED_COLD float probability(Token token) {
    return query(Order::rank).probability(row().logit(token), token, total());
  }

  TOMBOLA_SHARED_COLD void write_probabilities(float* out) {
    row().write_probabilities(query(Order::rank), total(), out);
  }

  /// `result.token` need not be a survivor: a bias can lift a token from far down the raw row.
  TOMBOLA_SHARED_COLD void report(std::int32_t top_count, DrawResult& result, TokenLogprob* top) {
    const auto log2_total = portable_log2(static_cast<double>(total()) / full_weight);
    const Weigher& weigher = reweighting_.active() ? reweighting_.weigher : survivors_.weigher();
    const auto logprob = [&](Key key) {
      return narrowed(((double{value_of(key)} - weigher.top) * weigher.scale - log2_total) * ln_2);
    };
    Query ranking = query(reweighting_.active() ? Order::likeliest : Order::rank);
    ranking.measure = Measure::count;
    const Key key = ranking.order_key(saturated(row().logit(result.token)), result.token);
    result.logprob = logprob(key);

    const Ranked best = top_count > 0 ? row().ranked(ranking, top_count) : Ranked{};
    result.top_count = static_cast<std::int16_t>(best.count);
    share_out(best.count, [&](std::int32_t i) {
      top[i] = {token_of(best.keys[i]), logprob(best.keys[i])};
    });
    for (std::int32_t i = 0; i < best.count; ++i) {
      if (best.keys[i] == key) result.rank = i + 1;
    }
    if (result.rank != 0) return;
    (reweighting_.active() ? ranking.window : ranking.survivors).last = key + 1;
    result.rank = row().count(ranking) + 1;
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

  TOMBOLA_SHARED_COLD std::uint64_t total() {
    if (total_ == 0) {
      total_ = reweighting_.active() ? row().totals(query(Order::rank)).amount : survivors_.mass();
    }
    return total_;
  }

  const Survivors<Row>& survivors_;
  Reweighting reweighting_;
  std::uint64_t total_ = 0;
};

TOMBOLA_SHARED Code code_of_opening(Key best) {
  if (best == nan_key) return Code::bad_logits;
  return best == no_key ? Code::no_candidate : Code::ok;
}

/// Adds the raw logprobs of `result.token`.
template <class Row>
TOMBOLA_SHARED_COLD DrawResult with_raw_logprobs(DrawResult result, Row& row,
                                                 std::int32_t top_count, TokenLogprob* top) {
  const Key best = row.open(raw_opening());
  result.code = code_of_opening(best);
  if (result.code != Code::ok) return result;
  const Survivors<Row> all(row, best);
  Distribution<Row>(all).report(top_count, result, top);
  return result;
}

/// Both samplers steer by the drawn token's probability among the survivors.
template <class Row>
TOMBOLA_SHARED_COLD Steering next_steering(const Survivors<Row>& survivors, const DrawInput& input,
                                           Token token) {
  const Program& program = input.program;
  const float probability = Distribution<Row>(survivors).probability(token);
  Steering next = input.steering;
  if (program.mirostat != 0) {
    const double surprise = -portable_log2(larger(probability, FLT_MIN));
    next.mirostat_mu =
        narrowed(next.mirostat_mu - program.mirostat_eta * (surprise - program.mirostat_tau));
  } else {
    next.adaptive_mean =
        program.adaptive_decay * next.adaptive_mean + (1 - program.adaptive_decay) * probability;
  }
  return next;
}

TOMBOLA_SHARED DrawResult plain_result(Token token, const DrawInput& input) {
  return {.accepted = input.task == Task::verify && token == input.token,
          .token = token,
          .steering = input.steering};
}

/// For a row that asks for more than a plain draw.
template <class Row>
TOMBOLA_SHARED_COLD DrawResult draw_and_report(Survivors<Row> survivors, const DrawInput& input,
                                               TokenLogprob* top) {
  const Program& program = input.program;
  DrawResult result{.steering = input.steering};
  Distribution<Row> distribution(survivors);
  if (program.adaptive_target >= 0 && !survivors.only_best()) {
    distribution.reweight_towards(
        clamped(2 * program.adaptive_target - input.steering.adaptive_mean, 0.F, 1.F));
  }
  if (input.task == Task::verify && input.draft_probabilities != nullptr) {
    distribution.verify_by_rejection(input, result);
    if (result.code != Code::ok) return result;
  } else {
    result.token = distribution.draw(input.random.draw);
    result.accepted = input.task == Task::verify && result.token == input.token;
  }

  if (program.has_steering()) {
    result.steering = next_steering(survivors, input, result.token);
  }
  if (input.probabilities != nullptr) distribution.write_probabilities(input.probabilities);
  if (program.top_logprobs < 0) return result;
  if (!program.processed_logprobs) {
    return with_raw_logprobs(result, survivors.row(), program.top_logprobs, top);
  }
  distribution.report(program.top_logprobs, result, top);
  return result;
}

/// `top` has room for `program.top_logprobs` entries.
template <class Row>
TOMBOLA_SHARED DrawResult draw(Row& row, const DrawInput& input, TokenLogprob* top) {
  const Program& program = input.program;
  if (input.task == Task::score) {
    return with_raw_logprobs(DrawResult{.token = input.token, .steering = input.steering}, row,
                             program.top_logprobs, top);
  }
  const Key best = row.open(program.opening);
  if (const Code code = code_of_opening(best); code != Code::ok) {
    return {.code = code, .steering = input.steering};
  }
  Survivors<Row> survivors(row, best);
  apply_stages(survivors, input);

  if (!input.wants_token_only()) return draw_and_report(survivors, input, top);
  return plain_result(survivors.draw(input.random.draw), input);
}

}  // namespace tombola::kernels
