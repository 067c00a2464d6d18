#include "runtime/score.hpp"

#include <algorithm>

#include "protocol/failure.hpp"
#include "protocol/step_checks.hpp"

namespace tombola {
namespace {

Status force_each(actors::StepLoop& loop, SequenceId sequence, const Logits& logits,
                  std::span<const Token> tokens, std::vector<Event>& events) {
  events.reserve(tokens.size());
  std::vector<Event> step_events;
  for (const Token token : tokens) {
    const Row row{.sequence = sequence,
                  .index = static_cast<std::int32_t>(events.size()),
                  .forced_token = token};
    Status status = loop.sample({.logits = logits, .rows = {&row, 1}}, step_events);
    if (!status.ok()) return status;
    events.push_back(std::move(step_events.front()));
    events.back().sequence = {};
  }
  return {};
}

}  // namespace

Status score_request(actors::StepLoop& loop, Request request, const Logits& logits,
                     std::span<const Token> tokens, std::vector<Event>& events) {
  Status status = guarded([&] { return check_score(logits, tokens, 0, loop.vocabulary().size); });
  if (!status.ok()) return status;
  Params& params = request.params;
  if (params.beam_width != 1) {
    return status_of(Code::invalid_argument, "beam_width: a beam search cannot be scored");
  }
  if (params.xtc_probability > 0 && params.xtc_probability < 1 && !params.seed) {
    return status_of(Code::invalid_argument, "seed: scoring needs it to know where XTC applied");
  }
  params.n = std::min(params.n, 1);
  params.logprobs = params.logprobs.value_or(0);
  const Result<Admission> admission = loop.open(std::move(request));
  if (!admission.ok()) return copy_of(admission.status());
  status = guarded([&] { return force_each(loop, admission->sequence, logits, tokens, events); });
  Status closed = loop.close(admission->sequence);
  if (status.ok()) return closed;
  events.clear();
  return status;
}

}  // namespace tombola
