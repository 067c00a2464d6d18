#include <array>
#include <cmath>
#include <map>

#include "tests/reference/reference.hpp"

namespace tombola::reference {
namespace {

using Words = std::array<std::uint32_t, 4>;

Words philox(Words counter, std::uint64_t key) {
  std::array<std::uint32_t, 2> keys{static_cast<std::uint32_t>(key),
                                    static_cast<std::uint32_t>(key >> 32)};
  for (int round = 0; round < 10; ++round, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
    const std::array products{0xD2511F53ULL * counter[0], 0xCD9E8D57ULL * counter[2]};
    for (const std::size_t side : {0, 1}) {
      const std::uint64_t other = products[1 - side];
      counter[2 * side] =
          static_cast<std::uint32_t>(other >> 32) ^ counter[2 * side + 1] ^ keys[side];
      counter[2 * side + 1] = static_cast<std::uint32_t>(other);
    }
  }
  return counter;
}

/// Of the entrants, which map ids to probabilities.
RaceOutcome race(const std::map<std::uint32_t, double>& entrants, std::uint32_t level,
                 std::uint64_t bits) {
  RaceOutcome outcome;
  double best = 0;
  double second = 0;
  for (const auto& [id, probability] : entrants) {
    const std::uint32_t word = philox({id / 4, level, 0, 0}, bits)[id % 4];
    const double fraction =
        word < 4096 ? std::ldexp(philox({id, level, 1, 0}, bits)[0] + 0.5, -32) : 0.5;
    const double score = probability / -std::log1p(-std::ldexp(word + fraction, -32));
    second = std::max(second, std::min(score, best));
    if (score <= best) continue;
    best = score;
    outcome.winner = static_cast<Token>(id);
  }
  outcome.is_close = second > best * (1 - 1e-4);
  return outcome;
}

}  // namespace

RaceOutcome gumbel_draw(const Outcome& outcome, std::uint64_t bits) {
  std::map<std::uint32_t, double> blocks;
  for (const Candidate& each : outcome.survivors)
    blocks[each.token / 256] += std::exp(each.logprob);
  const RaceOutcome block = race(blocks, 0, bits);
  std::map<std::uint32_t, double> tokens;
  for (const Candidate& each : outcome.survivors) {
    if (each.token / 256 == block.winner) tokens[each.token] = std::exp(each.logprob);
  }
  const RaceOutcome token = race(tokens, 1, bits);
  return {token.winner, block.is_close || token.is_close};
}

}  // namespace tombola::reference
