// The simulated model's logits and words. They are the same on every machine, so the standard
// library's distributions and logarithm, which are not, stay out.

#include <string>
#include <string_view>

#include "adapters/simulated/backend.hpp"

namespace tombola::simulated {
namespace {

/// Close to a standard normal: four uniform numbers, centred and scaled.
double noise(std::uint64_t bits) {
  double sum = 0;
  for (int shift = 0; shift < 64; shift += 16) sum += static_cast<double>((bits >> shift) & 0xFFFF);
  return (sum / 0xFFFF - 2) * 1.7320508075688772;
}

std::vector<float> ranked_logits(std::int32_t size, double slope) {
  std::vector<float> logits(size);
  for (std::int32_t rank = 1; rank <= size; ++rank) {
    const double log_rank = kernels::portable_log2(rank) * kernels::ln_2;
    logits[rank - 1] = static_cast<float>(20 - slope * log_rank + 0.3 * noise(scramble(rank)));
  }
  return logits;
}

}  // namespace

std::vector<float> make_pool(const SimulatedOptions& options) {
  const std::int32_t size = options.vocabulary_size;
  const std::vector<float> confident = ranked_logits(size, 1.8);
  const std::vector<float> unsure = ranked_logits(size, 1.1);
  std::vector<float> pool(static_cast<std::size_t>(options.pool_rows) * size);
  for (std::int32_t row = 0; row < options.pool_rows; ++row) {
    const bool is_unsure =
        options.shape == RowShape::mixed ? row % 2 == 1 : options.shape == RowShape::unsure;
    const std::vector<float>& ranked = is_unsure ? unsure : confident;
    float* logits = pool.data() + static_cast<std::size_t>(row) * size;
    for (std::int32_t i = 0; i < size; ++i) {
      const std::uint64_t place = kernels::multiply_high(token_digest(row, i), i + 1);
      logits[i] = logits[place];
      logits[place] = ranked[i];
    }
  }
  return pool;
}

std::vector<std::string> make_words(std::int32_t count) {
  constexpr std::string_view consonants = "bdfghklmnprstvwz";
  constexpr std::string_view vowels = "aeiou";
  std::vector<std::string> words(count);
  for (std::int32_t token = 0; token < count; ++token) {
    std::string& word = words[token];
    word += ' ';
    for (std::size_t rest = token + 1; rest > 0; rest /= consonants.size() * vowels.size()) {
      word += consonants[rest % consonants.size()];
      word += vowels[rest / consonants.size() % vowels.size()];
    }
    if (token % 101 == 100) word += ':';  // One of DRY's default breakers.
  }
  return words;
}

}  // namespace tombola::simulated
