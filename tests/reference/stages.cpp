#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "tests/reference/reference.hpp"

namespace tombola::reference {
namespace {

/// What single precision may do to a sum of probabilities, to a logprob, and to a logit's size.
constexpr double mass_error = 4e-7;
constexpr double logprob_error = 4e-6;
constexpr double relative_error = 2.4e-7;

std::vector<Stage> order_of(const Params& params) {
  using enum Stage;
  if (params.samplers) return *params.samplers;
  if (params.profile == Profile::llama_cpp) {
    return {top_n_sigma, top_h,          top_k,      typical_p, top_p,      min_p,
            top_a,       epsilon_cutoff, eta_cutoff, xtc,       temperature};
  }
  if (params.profile == Profile::hf) {
    return {temperature, top_h,          top_n_sigma, top_k, top_p, min_p,
            typical_p,   epsilon_cutoff, eta_cutoff,  top_a, xtc};
  }
  return {temperature, top_h, top_n_sigma,    min_p,      top_k, top_p,
          typical_p,   top_a, epsilon_cutoff, eta_cutoff, xtc};
}

State state_of(const Step& step) {
  return step.state.value_or(State{2 * step.params.mirostat_tau, step.params.adaptive_target});
}

void normalise(std::vector<Candidate>& candidates) {
  const double top = std::ranges::max(candidates, {}, &Candidate::logprob).logprob;
  double sum = 0;
  for (const Candidate& candidate : candidates) sum += std::exp(candidate.logprob - top);
  const double log_sum = std::log(sum);
  for (Candidate& candidate : candidates) candidate.logprob = candidate.logprob - top - log_sum;
}

/// The survivors, by rank, with their logprobs always up to date.
class Pool {
 public:
  explicit Pool(std::span<const float> logits) {
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (logits[token] >= -FLT_MAX) all_.push_back({token, std::min(logits[token], FLT_MAX)});
    }
    std::ranges::stable_sort(all_, std::greater<>(), &Candidate::logit);
    if (!all_.empty()) keep_first(count_within(1024));
  }

  bool empty() const { return all_.empty(); }

  void run(Stage stage, const Step& step) {
    const Params& params = step.params;
    const std::size_t min_keep = std::max(params.min_keep, 0);
    const double best = all_[0].logprob;
    if (stage == Stage::temperature) {
      set_temperature(params);
    } else if (stage == Stage::top_k && params.top_k > 0) {
      keep_first(params.top_k);
    } else if (stage == Stage::top_p && params.top_p < 1) {
      keep_first(std::max(count_for_mass(all_, params.top_p), min_keep));
    } else if (stage == Stage::min_p && params.min_p > 0) {
      keep_first(std::max(count_within(-std::log(params.min_p) * temperature_), min_keep));
    } else if (stage == Stage::top_n_sigma && params.top_n_sigma > 0) {
      keep_first(count_within(params.top_n_sigma * deviation()));
    } else if (stage == Stage::typical_p && params.typical_p < 1) {
      keep_typical(params.typical_p, min_keep);
    } else if (stage == Stage::top_h && params.top_h > 0) {
      keep_entropy_share(params.top_h);
    } else if (stage == Stage::top_a && params.top_a > 0) {
      keep_first(count_likely(std::log(params.top_a) + 2 * best));
    } else if (stage == Stage::epsilon_cutoff && params.epsilon_cutoff > 0) {
      keep_first(count_likely(std::log(params.epsilon_cutoff)));
    } else if (stage == Stage::eta_cutoff && params.eta_cutoff > 0) {
      const double log_eta = std::log(params.eta_cutoff);
      keep_first(count_likely(std::min(log_eta, log_eta / 2 - entropy())));
    } else if (stage == Stage::xtc && step.xtc_coin < params.xtc_probability) {
      const std::size_t likely = count_likely(std::log(params.xtc_threshold));
      if (likely < 2 || all_.size() - (likely - 1) < min_keep) return;
      all_.erase(all_.begin(), all_.begin() + static_cast<std::ptrdiff_t>(likely - 1));
      update();
    }
  }

  void mirostat_1(double mu, double vocabulary_size) {
    double products = 0;
    double squares = 0;
    for (std::size_t i = 1; i < std::min<std::size_t>(all_.size(), 100); ++i) {
      const double t = std::log1p(1 / static_cast<double>(i));
      products += t * (all_[i - 1].logprob - all_[i].logprob);
      squares += t * t;
    }
    if (products == 0) return;
    const double s = products / squares;
    const double log_k =
        (std::log((s - 1) / (1 - std::pow(vocabulary_size, 1 - s))) + mu * std::numbers::ln2) / s;
    const auto count = [&](double slack) {
      const double k = std::exp(log_k + slack * (1 + std::abs(log_k) + 1 / s));
      return static_cast<std::size_t>(std::clamp(k, 1., static_cast<double>(all_.size())));
    };
    on_boundary_ |= count(-relative_error) != count(relative_error);
    keep_first(count(0));
  }

  void mirostat_2(double mu) { keep_first(count_likely(-mu * std::numbers::ln2)); }

  void reweight(double target) {
    for (Candidate& candidate : all_) {
      const double distance = std::abs(std::exp(candidate.logprob) - target) / 0.3;
      candidate.logprob = 5 - 10 * distance * distance / (1 + distance);
    }
    normalise(all_);
  }

  Outcome outcome() && {
    return {empty() ? Code::no_candidate : Code::ok, std::move(all_), on_boundary_};
  }

 private:
  void update() {
    for (Candidate& candidate : all_) {
      candidate.logprob = (candidate.logit - all_[0].logit) / temperature_;
    }
    normalise(all_);
    for (Candidate& candidate : all_) candidate.unweighted_logprob = candidate.logprob;
  }

  void keep_first(std::size_t count) {
    all_.resize(std::clamp<std::size_t>(count, 1, all_.size()));
    update();
  }

  double entropy() const {
    double sum = 0;
    for (const Candidate& candidate : all_) sum -= std::exp(candidate.logprob) * candidate.logprob;
    return sum;
  }

  double deviation() const {
    const auto count = static_cast<double>(all_.size());
    double mean = 0;
    double variance = 0;
    for (const Candidate& candidate : all_) mean += (candidate.logit - all_[0].logit) / count;
    for (const Candidate& candidate : all_) {
      variance += std::pow(candidate.logit - all_[0].logit - mean, 2) / count;
    }
    return std::sqrt(variance);
  }

  /// The tokens at most `gap` below the best logit. A gap of exactly 0 is no matter of rounding.
  std::size_t count_within(double gap, double error = 0) {
    const auto count = [&](double limit) -> std::size_t {
      return std::ranges::count_if(all_, [&](const Candidate& candidate) {
        return all_[0].logit - candidate.logit <= limit;
      });
    };
    if (std::isfinite(gap) && gap != 0)
      error += relative_error * (std::abs(all_[0].logit) + 4 * gap);
    on_boundary_ |= std::max<std::size_t>(count(gap - error), 1) !=
                    std::max<std::size_t>(count(gap + error), 1);
    return count(gap);
  }

  std::size_t count_likely(double logprob) {
    return count_within((all_[0].logprob - logprob) * temperature_, logprob_error * temperature_);
  }

  /// The length of the shortest prefix with this mass.
  std::size_t count_for_mass(const std::vector<Candidate>& ordered, double mass) {
    const auto count = [&](double wanted) {
      std::size_t length = 0;
      for (double sum = 0; length < ordered.size() && (sum < wanted || length == 0); ++length) {
        sum += std::exp(ordered[length].logprob);
      }
      return length;
    };
    on_boundary_ |= count(mass - mass_error) != count(mass + mass_error);
    return count(mass);
  }

  void keep_typical(double mass, std::size_t min_keep) {
    const double h = entropy();
    const auto distance = [&](const Candidate& candidate) {
      return std::abs(-candidate.logprob - h);
    };
    std::vector<Candidate> nearest = all_;
    std::ranges::stable_sort(nearest, {}, distance);
    const Candidate last =
        nearest[std::min(std::max(count_for_mass(nearest, mass), min_keep), all_.size()) - 1];
    const double error = logprob_error + relative_error *
                                             (std::abs(all_[0].logit) + std::abs(last.logit)) /
                                             temperature_;
    for (const Candidate& other : all_) {
      on_boundary_ |=
          other.logit != last.logit && std::abs(distance(other) - distance(last)) < error;
    }
    std::erase_if(all_, [&](const Candidate& other) { return distance(other) > distance(last); });
    update();
  }

  void keep_entropy_share(double share) {
    keep_first(100);
    const auto count = [&](double bound) {
      std::size_t length = 0;
      for (double sum = 0; length < all_.size(); ++length) {
        sum -= std::exp(all_[length].logprob) * all_[length].logprob;
        if (sum > bound) break;
      }
      return std::max<std::size_t>(length, 1);
    };
    const double bound = share * entropy();
    on_boundary_ |= count(bound - logprob_error) != count(bound + logprob_error);
    keep_first(count(bound));
  }

  void set_temperature(const Params& params) {
    double temperature = params.temperature;
    if (params.dynatemp_range > 0) {
      if (all_.size() == 1) return;
      const double low = std::max(0., temperature - params.dynatemp_range);
      const double share = entropy() / std::log(static_cast<double>(all_.size()));
      temperature = low + (temperature + params.dynatemp_range - low) *
                              std::pow(share, params.dynatemp_exponent);
    }
    if (temperature == 0) {
      keep_first(1);
    } else {
      temperature_ = temperature;
      update();
    }
  }

  std::vector<Candidate> all_;
  double temperature_ = 1;
  bool on_boundary_ = false;
};

bool holds_nan(std::span<const float> logits) {
  return std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); });
}

}  // namespace

Outcome raw_distribution(std::span<const float> logits) {
  return holds_nan(logits) ? Outcome{Code::bad_logits} : Pool(logits).outcome();
}

Outcome final_distribution(const Step& step) {
  if (holds_nan(step.logits)) return {Code::bad_logits};
  const Params& params = step.params;
  const State state = state_of(step);
  Pool pool(edited_logits(step));
  if (pool.empty()) return std::move(pool).outcome();
  for (const Stage stage : order_of(params)) {
    if (params.mirostat == 0 || stage == Stage::temperature) pool.run(stage, step);
  }
  if (params.mirostat == 1) {
    pool.mirostat_1(state.mirostat_mu, static_cast<double>(step.logits.size()));
  } else if (params.mirostat == 2) {
    pool.mirostat_2(state.mirostat_mu);
  } else if (params.adaptive_target >= 0) {
    pool.reweight(std::clamp(2 * params.adaptive_target - state.adaptive_mean, 0., 1.));
  }
  return std::move(pool).outcome();
}

State state_after(const Step& step, const Candidate& drawn) {
  const Params& params = step.params;
  State state = state_of(step);
  if (params.mirostat != 0) {
    const double surprise = -drawn.logprob / std::numbers::ln2;
    state.mirostat_mu -= params.mirostat_eta * (surprise - params.mirostat_tau);
  } else if (params.adaptive_target >= 0) {
    // llama.cpp keeps a decayed sum and a decayed count, and starts the count at its limit.
    const double count = 1 / (1 - params.adaptive_decay);
    const double sum =
        std::exp(drawn.unweighted_logprob) + params.adaptive_decay * state.adaptive_mean * count;
    state.adaptive_mean = sum / (1 + params.adaptive_decay * count);
  }
  return state;
}

}  // namespace tombola::reference
