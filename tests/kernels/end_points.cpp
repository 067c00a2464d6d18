#include "tests/kernels/end_points.hpp"

#include <algorithm>

#include "protocol/mask.hpp"

namespace tombola::testing {
namespace {

using kernels::infinity;

enum class Ban : std::uint8_t { infinite, far_below, mask, bias, not_allowed, bad_word, ngram };

std::vector<Params> samplers() {
  return {{},
          {.temperature = 0},
          {.temperature = 0.05},
          {.temperature = 1e30},
          {.dynatemp_range = 0.5},
          {.top_k = 40, .top_p = 0.95},
          {.top_k = 5000},
          {.top_p = 0.9},
          {.temperature = 1e30, .top_p = 0.9999999},
          {.min_p = 0.05},
          {.min_p = 1e-30},
          {.top_p = 0.1, .min_keep = 1 << 20},
          {.top_n_sigma = 50},
          {.typical_p = 0.9},
          {.top_a = 0.1, .epsilon_cutoff = 1e-6, .eta_cutoff = 1e-5},
          {.xtc_probability = 1, .xtc_threshold = 0},
          {.xtc_probability = 0.5, .xtc_threshold = 0.01},
          {.mirostat = 1, .mirostat_tau = 30},
          {.mirostat = 2, .mirostat_tau = 30},
          {.adaptive_target = 0}};
}

/// Both ends of the row, some tokens at the edges of every block, and sometimes most of the rest.
std::vector<bool> choose_banned(Random& random, std::int32_t size) {
  const std::int32_t margin = std::min(random.one_of({1, 9, 300, 2100}), (size - 1) / 2);
  const double share = random.one_of({0., 0., 0.3, 0.99});
  std::vector<bool> banned(size);
  for (Token token = 0; token < size; ++token) {
    banned[token] =
        token < margin || token >= size - margin || (token + 1) % 256 < 2 || random.chance(share);
  }
  banned[random.integer(margin, size - margin - 1)] = false;
  return banned;
}

/// Where the logit need not do the banning, a banned token has the best one.
void apply(Ban ban, const std::vector<bool>& banned, Case& example) {
  Params& params = example.params;
  if (ban == Ban::mask)
    example.mask.assign(mask_words(static_cast<std::int32_t>(banned.size())), -1);
  if (ban == Ban::not_allowed) params.allowed_token_ids.emplace();
  if (ban == Ban::ngram) params.no_repeat_ngram_size = 1;
  for (Token token = 0; token < std::ssize(banned); ++token) {
    if (!banned[token]) {
      if (ban == Ban::not_allowed) params.allowed_token_ids->push_back(token);
      continue;
    }
    example.logits[token] = 32;
    switch (ban) {
      case Ban::infinite: example.logits[token] = -infinity; break;
      case Ban::far_below: example.logits[token] = -2048; break;
      case Ban::mask: example.mask[token / 32] &= ~static_cast<int>(1U << token % 32); break;
      case Ban::bias: params.logit_bias.push_back({token, -infinity}); break;
      case Ban::bad_word: params.bad_words_ids.push_back({token}); break;
      case Ban::ngram: example.prompt.push_back(token); break;
      case Ban::not_allowed: break;
    }
  }
}

/// The draft is a banned token, and the other banned ones are all that it had no weight on.
void make_rejected_draft(const std::vector<bool>& banned, Case& example) {
  example.task = kernels::Task::verify;
  example.draft.assign(banned.size(), 0.5F / static_cast<float>(banned.size()));
  for (std::size_t token = 0; token < banned.size(); ++token) {
    if (banned[token]) example.draft[token] = 0;
  }
  example.draft[example.token = 0] = 0.5;
}

}  // namespace

std::vector<EndPointCase> end_point_cases(std::int32_t size) {
  Random random(size);
  std::vector<std::vector<float>> rows;
  for (const Shape shape : {Shape::confident, Shape::unsure, Shape::flat, Shape::equal}) {
    rows.push_back(random_logits(random, shape, size));
  }
  std::vector<EndPointCase> cases;
  for (int ban = 0; ban <= static_cast<int>(Ban::ngram); ++ban) {
    for (const Params& params : samplers()) {
      EndPointCase made{plain_case(rows[random.bits() % rows.size()], params),
                        choose_banned(random, size)};
      made.example.dtype = random.one_of({DType::f32, DType::f16, DType::bf16});
      apply(static_cast<Ban>(ban), made.banned, made.example);
      made.label = describe(made.example) + " ban=" + std::to_string(ban);
      cases.push_back(made);
      make_rejected_draft(made.banned, made.example);
      made.label += " with a draft";
      cases.push_back(std::move(made));
    }
  }
  return cases;
}

}  // namespace tombola::testing
