// The vector code between llama.cpp's array and a row, at every length around its vectors' ends.

#include "adapters/llama/candidates.hpp"

#include <algorithm>
#include <vector>

#include "tests/llama/real_model.hpp"

namespace tombola::test {
namespace {

TEST_CASE("candidates of any number and order become a row, and its survivors come back") {
  constexpr Token size = 200;
  for (Token count = 1; count <= size; ++count) {
    const bool swapped = count % 3 == 0;
    INFO(count << " candidates");
    std::vector<llama_token_data> candidates;
    std::vector<float> expected(size, llama::masked);
    std::vector<float> probabilities(size);
    for (Token token = 0; token < count; ++token) {
      expected[token] = static_cast<float>(token) - 0.5F;
      candidates.push_back({token, expected[token], 7});
    }
    probabilities[count / 5] += 0.25;
    probabilities[count - 1] += 0.75;
    if (swapped) std::swap(candidates[count / 2], candidates.back());

    llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
    std::vector<float> row(size, 1000);
    const llama::Layout layout = checked(llama::copy_to_row(array, row));
    CHECK(row == expected);
    CHECK((layout == llama::Layout::any) == swapped);

    llama::keep_survivors(array, layout, probabilities);
    std::vector<float> kept(size);
    for (const llama_token_data& survivor : std::span(array.data, array.size)) {
      CHECK(survivor.logit == expected[survivor.id]);
      kept[survivor.id] = survivor.p;
    }
    CHECK(array.size == (count == 1 ? 1 : 2));
    CHECK(kept == probabilities);
  }
}

}  // namespace
}  // namespace tombola::test
