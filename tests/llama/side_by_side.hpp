#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "bench/llama_chain.hpp"
#include "tests/llama/real_model.hpp"
#include "tombola/sampler.hpp"

namespace tombola::test {

/// Both sides round to f32, and llama.cpp also sums in it.
inline constexpr double tolerance = 1e-4;

/// One request in Tombola and in llama.cpp, kept on the same history.
class SideBySide {
 public:
  SideBySide(Sampler& sampler, const Request& request, const bench::LlamaChainOptions& options)
      : ours(options.vocabulary_size),
        theirs(options.vocabulary_size),
        sampler_(sampler),
        sequence_(checked(sampler.open(request)).sequence),
        chain_(request.params, options) {
    for (const Token token : request.prompt) chain_.accept(token);
  }
  SideBySide(const SideBySide&) = delete;
  SideBySide& operator=(const SideBySide&) = delete;
  ~SideBySide() { static_cast<void>(sampler_.close(sequence_)); }

  /// Fills `ours` and `theirs`, and returns their total variation. NaN counts as 1.
  double compare(const std::vector<float>& row) {
    pick_ = chain_.pick(row.data());
    theirs.assign(row.size(), 0);
    for (const llama_token_data& candidate : chain_.survivors()) theirs[candidate.id] = candidate.p;

    const Row step{.sequence = sequence_, .probabilities = ours.data()};
    sample({.logits = {.data = row.data(), .rows = 1}, .rows = {&step, 1}, .commit = false});
    double distance = 0;
    for (std::size_t i = 0; i < row.size(); ++i) distance += std::abs(ours[i] - theirs[i]) / 2;
    return std::isnan(distance) ? 1 : distance;
  }

  void append(Token token) {
    chain_.accept(token);
    checked(sampler_.commit(sequence_, token));
  }

  /// Makes both sides draw llama.cpp's pick from the row of `compare`, so that mirostat and
  /// adaptive-p learn the same. We accept any draft that its proposer gave next to no chance.
  void follow_pick(const std::vector<float>& row) {
    chain_.accept(pick_);
    const std::vector<float> proposed(row.size(), 1e-30F);
    const std::array<const void*, 2> rows{row.data(), row.data()};
    const Row step{
        .sequence = sequence_, .draft = {&pick_, 1}, .draft_probabilities = proposed.data()};
    sample({.logits = {.row_pointers = rows}, .rows = {&step, 1}});
    // An accepted draft is followed by a token of our own. A pick that we do not keep, at a
    // boundary, makes the histories differ, and the next comparison will show it.
    if (events_.size() == 2) REQUIRE(sampler_.roll_back(sequence_, 1).ok());
  }

  std::vector<float> ours;
  std::vector<float> theirs;

 private:
  void sample(const Step& step) {
    const Status status = sampler_.sample(step, events_);
    if (!status.ok()) FAIL(status.message);
    if (!events_.at(0).status.ok()) FAIL(events_[0].status.message);
  }

  Sampler& sampler_;
  SequenceId sequence_;
  bench::LlamaChain chain_;
  Token pick_ = 0;
  std::vector<Event> events_;
};

inline Sampler make_sampler(Vocabulary vocabulary) {
  const Runtime runtime = checked(Runtime::create({.workers = 0}));
  return checked(Sampler::create(runtime, {.vocabulary = std::move(vocabulary)}));
}

}  // namespace tombola::test
