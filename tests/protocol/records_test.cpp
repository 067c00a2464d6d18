// The records that a snapshot has for the table of parameters.

#include <limits>

#include "kernels/sequence/snapshot.hpp"
#include "protocol/enum_names.hpp"
#include "protocol/parameters.hpp"
#include "tests/support/catch.hpp"

namespace tombola {
namespace {

/// Gives a field of any type a value other than the one that it has.
struct Change {
  void operator()(bool& value) const { value = !value; }
  void operator()(std::string& value) const { value += 'x'; }
  void operator()(TokenBias& entry) const { entry = {3, -std::numeric_limits<float>::infinity()}; }

  template <class T>
  void operator()(T& value) const {
    if constexpr (NamedEnum<T>) {
      value = static_cast<T>(value == T{} ? 1 : 0);
    } else {
      value += 1;
    }
  }

  template <class T>
  void operator()(std::vector<T>& list) const {
    (*this)(list.emplace_back());
  }

  template <class T>
  void operator()(std::optional<T>& value) const {
    (*this)(value.emplace());
  }
};

std::vector<std::byte> encoded(const Params& params) {
  return kernels::encode({.request = {.params = params}});
}

Params decoded(const std::vector<std::byte>& bytes) {
  return kernels::decode(bytes)->request.params;
}

TEST_CASE("a snapshot holds each parameter that is set, and no other") {
  Params all;
  std::size_t all_bytes = encoded({}).size();
  for (const Parameter& parameter : parameters()) {
    CAPTURE(parameter.name);
    REQUIRE(parameter.is_default(all));  // No two rows share a field.
    Params one;
    parameter.visit(Change{}, one);
    parameter.visit(Change{}, all);
    CHECK(decoded(encoded(one)) == one);
    CHECK(encoded(one).size() > encoded({}).size() + parameter.name.size());
    all_bytes += encoded(one).size() - encoded({}).size();
  }
  CHECK(decoded(encoded(all)) == all);
  CHECK(encoded(all).size() == all_bytes);
}

TEST_CASE("in a snapshot, an empty list is not an absent one") {
  const Params params{.samplers = std::vector<Stage>{},
                      .dry_sequence_breaker_ids = std::vector<Token>{}};
  CHECK(decoded(encoded(params)) == params);
}

// If this fails, a default has changed, and with it the meaning of snapshots that users have kept.
TEST_CASE("an absent record stands for the released default") {
  const Result<ParsedParams> released = parse_params(R"({"profile": "vllm", "temperature": 1,
      "dynatemp_range": 0, "dynatemp_exponent": 1, "top_k": 0, "top_p": 1, "min_p": 0,
      "top_n_sigma": 0, "typical_p": 1, "top_a": 0, "epsilon_cutoff": 0, "eta_cutoff": 0,
      "xtc_probability": 0, "xtc_threshold": 0.1, "min_keep": 0, "mirostat": 0, "mirostat_tau": 5,
      "mirostat_eta": 0.1, "adaptive_target": -1, "adaptive_decay": 0.9, "repetition_penalty": 1,
      "frequency_penalty": 0, "presence_penalty": 0, "dry_multiplier": 0, "dry_base": 1.75,
      "dry_allowed_length": 2, "dry_penalty_last_n": -1, "no_repeat_ngram_size": 0,
      "min_tokens": 0, "ignore_eos": false, "logprobs_mode": "raw", "n": 1, "beam_width": 1,
      "length_penalty": 1, "early_stopping": false})");
  CHECK(decoded(encoded({})) == released->params);
}

}  // namespace
}  // namespace tombola
