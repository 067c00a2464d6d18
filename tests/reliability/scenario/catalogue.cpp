#include "tests/reliability/scenario/catalogue.hpp"

#include <algorithm>

#include "tests/reliability/scenario/faulty_model.hpp"
#include "tombola/generator.hpp"

namespace tombola::testing {
namespace {

constexpr std::size_t case_count = 156;
constexpr std::size_t long_prompt_cases = 13;

/// Past the length from which a generator has a preprocessor copy the prompt.
constexpr std::size_t long_prompt = 8300;

void vary(Request& request, Random& random, bool is_long) {
  Params& params = request.params;
  params.max_tokens = std::max(params.min_tokens, 1 + random.below(random.pick({4, 16, 32})));
  params.ignore_eos = !random.one_in(4);
  if (random.one_in(4)) params.stop = {"cd", "ba"};
  if (is_long) {
    request.prompt.resize(long_prompt);
    for (Token& token : request.prompt) token = random.below(12) * 2;
  } else if (!random.one_in(4)) {
    request.prompt.resize(std::min<std::size_t>(request.prompt.size(), 1 + random.below(12)));
  }
  const bool can_search = params.mirostat == 0 && params.adaptive_target < 0 && !params.logprobs &&
                          params.temperature > 0;
  if (random.one_in(6)) {
    params.n = 2 + random.below(3);
  } else if (can_search && random.one_in(5)) {
    params.beam_width = 2 + random.below(3);
  }
}

}  // namespace

const Catalogue& Catalogue::get(bool large_rows) {
  if (large_rows) {
    static const Catalogue large(12'000);
    return large;
  }
  static const Catalogue small(97);
  return small;
}

Catalogue::Catalogue(std::int32_t vocabulary_size)
    : toy_(vocabulary_size), vocabulary_{.size = vocabulary_size, .end_tokens = {11}} {
  for (Token token = 0; token < vocabulary_size; ++token) {
    vocabulary_.text.emplace_back(1, static_cast<char>('a' + token % 26));
  }
  Random random(0);
  for (Request& request : mixed_requests(case_count, 32)) {
    vary(request, random, cases_.size() >= case_count - long_prompt_cases);
    Case& each = cases_.emplace_back();
    each.has_processor = std::exchange(request.processor, nullptr) != nullptr;
    for (const Token token : request.prompt) each.prompt_state = mix(each.prompt_state, token);
    each.request = std::move(request);
    run_alone(each);
  }
}

const std::vector<float>& Catalogue::logits(std::uint64_t state) const {
  const auto digest = static_cast<Token>(state >> 40);
  return toy_.logits({&digest, 1});
}

const Case& Catalogue::pick(Random& random, bool long_prompts) const {
  if (long_prompts && random.one_in(3)) return cases_.end()[-1 - random.below(long_prompt_cases)];
  return cases_[random.below(case_count - long_prompt_cases)];
}

void Catalogue::run_alone(Case& each) const {
  Callbacks callbacks;
  FaultyModel model(*this, callbacks, {}, Random(0));
  Generator generator = must(
      Generator::create(must(Runtime::create({.workers = 0})), model,
                        {.vocabulary = vocabulary_, .max_sequences = 4, .max_unread_events = 8}));
  Request request = each.request;
  if (each.has_processor) request.processor = std::make_shared<Ascending>(processor_period);
  const std::vector<SequenceId> ids = must(generator.submit(std::move(request))).sequences;
  each.alone.resize(ids.size());
  std::vector<Event> events;
  for (std::size_t ended = 0; ended < ids.size();) {
    generator.receive(events);
    for (const Event& event : events) {
      must(event.status);
      each.alone[std::ranges::find(ids, event.sequence) - ids.begin()].push_back(event);
      ended += event.finish == Finish::none ? 0 : 1;
    }
  }
}

bool same_result(const Event& one, const Event& other) {
  const auto same_entry = [](const TokenLogprob& a, const TokenLogprob& b) {
    return a.token == b.token && a.logprob == b.logprob;
  };
  const auto same_hypothesis = [](const Hypothesis& a, const Hypothesis& b) {
    return a.tokens == b.tokens && a.text == b.text && a.score == b.score;
  };
  return one.token == other.token && one.finish == other.finish && one.text == other.text &&
         one.logprobs.has_value() == other.logprobs.has_value() &&
         (!one.logprobs ||
          std::ranges::equal(one.logprobs->top, other.logprobs->top, same_entry)) &&
         std::ranges::equal(one.hypotheses, other.hypotheses, same_hypothesis);
}

}  // namespace tombola::testing
