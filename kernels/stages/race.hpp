#pragma once

// The draw of `"draw": "gumbel"`. Each entrant of a race has an amount and an exponential variate E
// of its own, and the largest amount / E wins, which it does with a probability in proportion to
// its amount. The blocks of 256 ids race first, by their masses, and then the winner's tokens.
//
// A small change in the logits changes the winner only where the race was close. Every operation
// here is part of what a seed means.

#include "kernels/stages/philox.hpp"
#include "kernels/stages/rank.hpp"

namespace tombola::kernels {

enum class RaceLevel : std::uint8_t {
  block,  ///< An entrant's id is the index of its block.
  token,
};

/// -ln(1 - u), for the uniform u = (word + fraction) / 2^32. It is positive and finite, and keeps a
/// float's precision near 0, where the unlikely entrants win.
TOMBOLA_SHARED float exponential_variate(std::uint32_t word, float fraction) {
  const float u = (static_cast<float>(word) + fraction) * 0x1p-32F;
  // Splits 1 - u into m / 2^halvings, with m in [sqrt(1/2), sqrt(2)). A small u needs no halving.
  const auto bits = same_bits<std::int32_t>((static_cast<float>(~word) + 0.5F) * 0x1p-32F);
  const std::int32_t exponent = (bits - 0x3F3504F3) >> 23;
  const auto m = same_bits<float>(bits - exponent * (1 << 23));
  const bool is_small = word < 1U << 30;
  const float s = (is_small ? u : 1 - m) / (is_small ? 2 - u : 1 + m);
  const float halvings = is_small ? 0 : static_cast<float>(-exponent);
  const float s2 = s * s;
  const float twice_atanh = s * (2 + s2 * (2.F / 3 + s2 * (2.F / 5 + s2 * (2.F / 7 + s2 / 4.5F))));
  return halvings * static_cast<float>(ln_2) + twice_atanh;
}

/// One level of one row's race. `bits` are the row's 64 random bits, which serve as Philox's key.
struct Race {
  static constexpr std::int32_t ids_per_call = 4;

  std::uint64_t bits = 0;
  RaceLevel level = RaceLevel::block;

  /// The random words of the four ids from `ids_per_call * group` on.
  TOMBOLA_SHARED PhiloxWords words(std::int32_t group) const {
    return philox({static_cast<std::uint32_t>(group), static_cast<std::uint32_t>(level), 0, 0},
                  bits);
  }

  static TOMBOLA_SHARED std::uint32_t word_of(const PhiloxWords& words, std::int32_t id) {
    const std::uint32_t even = (id & 2) != 0 ? words.w2 : words.w0;
    const std::uint32_t odd = (id & 2) != 0 ? words.w3 : words.w1;
    return (id & 1) != 0 ? odd : even;
  }

  TOMBOLA_SHARED float variate(std::int32_t id, std::uint32_t word) const {
    return exponential_variate(word, word < 1U << 12 ? fraction_of(id) : 0.5F);
  }

  /// The largest key wins, and `token_of` gives its id. An amount of 0 gets `no_key`.
  static TOMBOLA_SHARED Key key_of(std::uint64_t amount, std::int32_t id, float variate) {
    return amount != 0 ? make_key(real(amount) / variate, id) : no_key;
  }

  TOMBOLA_SHARED Key key(std::uint64_t amount, std::int32_t id, std::uint32_t word) const {
    return amount != 0 ? key_of(amount, id, variate(id, word)) : no_key;
  }

  /// False only if the entrant's key would be below any with this value. Since E is at least u,
  /// this spares nearly every entrant its logarithm.
  static TOMBOLA_SHARED bool may_reach(float value, std::uint64_t amount, std::uint32_t word) {
    return real(amount) * 0x1.01p32F > value * static_cast<float>(word);
  }

 private:
  static TOMBOLA_SHARED float real(std::uint64_t amount) {
    return static_cast<float>(static_cast<std::int64_t>(amount));
  }

  /// A small word has too few bits for the far tail, so a second call supplies more.
  TOMBOLA_SHARED_COLD float fraction_of(std::int32_t id) const {
    const PhiloxWords more =
        philox({static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(level), 1, 0}, bits);
    return (static_cast<float>(more.w0) + 0.5F) * 0x1p-32F;
  }
};

}  // namespace tombola::kernels
