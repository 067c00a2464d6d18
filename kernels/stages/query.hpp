#pragma once

// The questions that the stages ask of a row. A back end that answers them gets every sampler:
//
//   Key open(const Opening&)
//       Starts on the row, edited or not, and forgets any earlier opening. Returns the best key,
//       `nan_key` if the unedited row holds a NaN, or `no_key` if every token is banned.
//   float logit(Token)
//   uint64_t row_mass(const Weigher&)
//       The sum of the scaled block sums (weight.hpp). The weigher's top is the best logit.
//   Token draw_row(const Weigher&, uint64_t bits)
//       The token at floor(bits * row_mass / 2^64) under those same weights, in id order.
//   Totals totals(const Query&)
//   int32_t count(const Query&)
//       The count of `totals` alone, which a back end may find sooner.
//   Key select(const Query&, Goal)
//       Walks the query's tokens in its order, adding up their amounts, and returns the order key
//       of the first at which the sum reaches the goal, or `no_key` if none does.
//   Ranked ranked(const Query&, int count)
//       The first `count` order keys, on a GPU at most `limits::max_top_logprobs`. The query
//       counts. They stay valid until the next call of anything but `logit`.
//   void write_probabilities(const Query&, uint64_t total, float* out)
//       `Query::probability` for every token of the vocabulary.
//
// A back end may lack the next questions, and rows that need them are then refused by name.
//
//   Key race(const Query&, uint64_t bits)
//       The winner of the race (race.hpp) among the query's tokens, by their amounts, or `no_key`
//       if all are 0. A block's mass is the sum of its tokens' amounts.
//   Token race_row(const Weigher&, uint64_t bits)
//       The same for an uncut row. A block's mass is its scaled block sum, as in `row_mass`, and a
//       token's amount is its weight.
//   Totals summarize(const Query&, int32_t* mask)
//       The amount, moment and count of `totals`, for an entropy query in rank order. If `mask` is
//       set, it receives a bit for each token of the vocabulary: whether the query contains it.
//
// Every answer is exact, so how a back end finds it cannot change a token.

#include "kernels/stages/draft_row.hpp"
#include "kernels/stages/rank.hpp"
#include "kernels/stages/weight.hpp"

namespace tombola::kernels {

/// How a row is opened. `mass_scale` must be that of the first question, as a GPU answers it
/// before it is asked. `count` changes only the speed.
struct Opening {
  float mass_scale = 0;    ///< If not 0, `row_mass` at this scale.
  std::int32_t count = 1;  ///< Otherwise, about this many of the best tokens.
  bool edited = true;      ///< Whether the mask and the edits apply.
};

/// For raw logprobs.
TOMBOLA_SHARED Opening raw_opening() {
  return {.mass_scale = static_cast<float>(log2_e), .edited = false};
}

/// Adaptive-p's reweighting, with llama.cpp's constants: a peak round a target probability.
struct Reweighting {
  float inverse_total = 0;  ///< Turns a weight into a probability. 0 turns the reweighting off.
  float target = 0;
  Weigher weigher;  ///< Of scores.

  TOMBOLA_SHARED bool active() const { return inverse_total != 0; }

  TOMBOLA_SHARED float score(float weight) const {
    const float distance = std::fabs(weight * inverse_total - target) * (1 / 0.3F);
    return -10 * distance * distance / (1 + distance);
  }
};

enum class Order : std::uint8_t {
  rank,
  id,
  nearest,    ///< To `Query::centre`.
  likeliest,  ///< After the reweighting.
};

enum class Measure : std::uint8_t {
  count,
  weight,
  entropy,     ///< The weight after any reweighting; as its moment, that times -log2(it / 2^40).
  spread,      ///< The gap to the top in steps of `unit` / 2^20, and as its moment (gap / unit)^2.
  reweighted,  ///< The weight after the reweighting and less the draft's, where each is set.
};

struct Query {
  static constexpr float most_units = 0x1p21F;

  KeyRange survivors;  ///< Rank keys. The last is never below `last_key_at(-FLT_MAX)`.
  KeyRange window;     ///< Order keys, for a further cut.
  Order order = Order::rank;
  Measure measure = Measure::count;
  float centre = 0;
  float inverse_unit = 0;
  Weigher weigher;
  Reweighting reweighting;
  DraftRow draft;
  double draft_total = 0;  ///< The weight of a probability of 1.

  TOMBOLA_SHARED float order_value(float logit) const {
    if (order == Order::rank) return logit;
    if (order == Order::id) return 0;
    if (order == Order::nearest) return -std::fabs(logit - centre);
    return reweighting.score(weigher.real_weight(logit));
  }

  TOMBOLA_SHARED Key order_key(float logit, Token token) const {
    return make_key(order_value(logit), token);
  }

  TOMBOLA_SHARED bool contains(float logit, Token token) const {
    return survivors.contains(make_key(logit, token)) && window.contains(order_key(logit, token));
  }

  /// Only for a token that the query contains.
  TOMBOLA_SHARED std::uint64_t amount(float logit, Token token) const {
    if (measure == Measure::count) return 1;
    if (measure == Measure::spread) return split_spread(units_below_top(logit)).joined();
    if (measure == Measure::weight) return weigher.weight(logit);
    const std::uint64_t weight = reweighting.active()
                                     ? reweighting.weigher.weight(capped_score(logit))
                                     : weigher.weight(logit);
    return draft.given() ? less_draft(weight, token) : weight;
  }

  TOMBOLA_SHARED float capped_score(float logit) const {
    return smaller(reweighting.score(weigher.real_weight(logit)), reweighting.weigher.top);
  }

  TOMBOLA_SHARED std::uint64_t less_draft(std::uint64_t weight, Token token) const {
    const auto drafted =
        static_cast<std::uint64_t>(clamped(draft.probability(token), 0.F, 1.F) * draft_total);
    return weight - smaller(weight, drafted);
  }

  TOMBOLA_SHARED std::uint64_t moment(float logit) const {
    const bool has_one = measure == Measure::entropy || measure == Measure::spread;
    return has_one ? split_moment(logit).joined() : 0;
  }

  static TOMBOLA_SHARED SplitInteger split_spread(float units) {
    return SplitInteger::rounded_product(units, 0x1p20F);
  }

  TOMBOLA_SHARED SplitInteger split_moment(float logit) const {
    if (measure == Measure::entropy) {
      return reweighting.active() ? reweighting.weigher.split_information(capped_score(logit))
                                  : weigher.split_information(logit);
    }
    const float units = units_below_top(logit);
    return SplitInteger::rounded_product(units, units);
  }

  TOMBOLA_SHARED float probability(float logit, Token token, std::uint64_t total) const {
    if (!contains(logit, token)) return 0;
    return static_cast<float>(amount(logit, token)) / static_cast<float>(total);
  }

  /// At most `most_units`, for a token that the query contains.
  TOMBOLA_SHARED float units_below_top(float logit) const {
    return (weigher.top - logit) * inverse_unit;
  }
};

struct Totals {
  std::uint64_t amount = 0;
  std::uint64_t moment = 0;
  /// Order keys. Of the measures with a moment, only the spread has one: the value of `last`.
  Key first = no_key;
  Key last = nan_key;
  std::int32_t count = 0;
};

/// Where `select` stops. It may depend on the query's total, which saves a pass.
struct Goal {
  enum class Kind : std::uint8_t {
    amount,
    share,   ///< `value` / 2^64 of the total.
    random,  ///< Just past that share.
  };

  Kind kind = Kind::amount;
  std::uint64_t value = 1;

  /// At least 1. A share rounds down, so that 0.1 of ten equal tokens is one of them.
  TOMBOLA_SHARED std::uint64_t amount(std::uint64_t total) const {
    if (kind == Kind::amount) return value;
    const std::uint64_t part = multiply_high(value, total);
    return kind == Kind::random ? part + 1 : larger<std::uint64_t>(part, 1);
  }
};

struct Ranked {
  const Key* keys = nullptr;
  std::int32_t count = 0;
};

template <class Row>
concept races = requires(Row& row) {
  row.race(Query{}, std::uint64_t{});
};

template <class Row>
concept summarizes = requires(Row& row) {
  row.summarize(Query{}, nullptr);
};

}  // namespace tombola::kernels
