#pragma once

// A row from its logits to its token, on any back end.

#include "kernels/stages/distribution.hpp"
#include "kernels/stages/stages.hpp"

namespace tombola::kernels {

TOMBOLA_SHARED Code code_of_opening(Key best) {
  if (best == nan_key) return Code::bad_logits;
  return best == no_key ? Code::no_candidate : Code::ok;
}

/// Adds the raw logprobs of `result.token` unless `top_count` is negative, and those of any tokens
/// that `outputs` names.
template <class Row>
TOMBOLA_SHARED_COLD DrawResult with_raw_logprobs(DrawResult result, Row& row,
                                                 std::int32_t top_count, TokenLogprob* top,
                                                 const Outputs* outputs = nullptr) {
  const Key best = row.open(raw_opening());
  result.code = code_of_opening(best);
  if (result.code != Code::ok) return result;
  const Survivors<Row> all(row, best);
  Distribution<Row> raw(all);
  if (top_count >= 0) raw.report(top_count, false, result, top);
  if (outputs != nullptr && outputs->named_count != 0) raw.write_named(*outputs, false);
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

/// Reports the entropy and the survivors, if the row asks for either.
template <class Row>
TOMBOLA_SHARED void summarize(Distribution<Row>& distribution, const DrawInput& input,
                              DrawResult& result) {
  const Outputs& outputs = input.outputs;
  std::int32_t* const mask = outputs.mask != nullptr ? outputs.mask : outputs.event_mask;
  if (!input.wants_entropy() && mask == nullptr) return;
  result.entropy = distribution.summarize(mask);
  if (outputs.entropy != nullptr) store_once(outputs.entropy, result.entropy);
  if (outputs.event_mask != nullptr && outputs.event_mask != mask) {
    distribution.summarize(outputs.event_mask);
  }
}

template <class Row>
TOMBOLA_SHARED void report_processed(Distribution<Row>& distribution, const DrawInput& input,
                                     DrawResult& result, TokenLogprob* top) {
  const std::int32_t top_count = input.program.top_logprobs;
  if (top_count >= 0) distribution.report(top_count, true, result, top);
  if (input.outputs.named_count != 0) distribution.write_named(input.outputs, true);
}

/// For a row that asks for more than a plain draw.
template <class Row>
TOMBOLA_SHARED_COLD DrawResult draw_and_report(Survivors<Row> survivors, const DrawInput& input,
                                               TokenLogprob* top) {
  const Program& program = input.program;
  DrawResult result{.steering = input.steering};
  if (program.pick != Pick::draw) {
    result.token = input.task == Task::force ? input.token : token_of(survivors.best());
    Distribution<Row> before_pick(survivors);
    report_processed(before_pick, input, result, top);
    survivors.keep_until(survivors.best());
  }
  Distribution<Row> distribution(survivors);
  if (program.adaptive_target >= 0 && !survivors.only_best()) {
    distribution.reweight_towards(
        clamped(2 * program.adaptive_target - input.steering.adaptive_mean, 0.F, 1.F));
  }
  summarize(distribution, input, result);
  if (input.task == Task::force) {
    result.token = input.token;
  } else if (input.task == Task::verify && input.draft.given()) {
    distribution.verify_by_rejection(input, result);
    if (result.code != Code::ok) return result;
  } else {
    result.token = distribution.draw(program, input.random.draw);
    result.accepted = input.task == Task::verify && result.token == input.token;
  }

  if (program.has_steering()) {
    result.steering = next_steering(survivors, input, result.token);
  }
  if (input.probabilities != nullptr) distribution.write_probabilities(input.probabilities);
  const Outputs& outputs = input.outputs;
  if (outputs.logprob != nullptr) store_once(outputs.logprob, distribution.logprob(result.token));
  if (program.top_logprobs < 0 && outputs.named_count == 0) return result;
  if (!program.processed_logprobs) {
    return with_raw_logprobs(result, survivors.row(), program.top_logprobs, top, &outputs);
  }
  if (program.pick == Pick::draw) report_processed(distribution, input, result, top);
  if (program.pick == Pick::best_with_raw_logprob) {
    result.logprob = with_raw_logprobs(result, survivors.row(), 0, top).logprob;
  }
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
