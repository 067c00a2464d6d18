#pragma once

#include <string>
#include <vector>

#include "bench/gpu/layout.hpp"
#include "bench/gpu/stopwatch.hpp"
#include "bench/row_pool.hpp"
#include "tombola/sampler.hpp"

namespace tombola::bench {

/// Tombola's side of the cells of one layout, through the public API. Each lane has a `Sampler`,
/// whose last step stays on the device and can be replayed. Another draws the same on the CPU.
class OurDraws {
 public:
  OurDraws(const Runtime& runtime, Layout layout, cudaStream_t stream);

  /// Brings the case's sequences to a steady step on these logits, which repeat the pool, and
  /// throws unless the device agrees with the CPU. The route replays that step.
  Route prepare(const std::string& case_name, const RowPool& pool, const LaneLogits& logits);

  /// Throws unless one call of `replay` writes the tokens of the prepared step again.
  void check_replay(const Contender& replay);

 private:
  /// For each sequence, its tokens in one step, each followed by the best tokens if it lists them.
  using Answers = std::vector<std::vector<Token>>;

  struct Group {
    Sampler sampler;
    std::vector<SequenceId> sequences;
    Graph graph;  ///< Null for the CPU.
  };

  void open(const std::string& case_name);
  void draft(const RowPool& pool);
  Answers step(Group& group, std::int32_t lane, Step step);
  Answers step_on_cpu(const RowPool& pool, std::size_t first_row, bool commit);
  void compare_steps(const RowPool& pool, const LaneLogits& logits, bool commit);

  Layout layout_;
  cudaStream_t stream_;
  DeviceArray<Token> tokens_;
  Group cpu_;
  std::vector<Group> lanes_;
  std::string open_case_;
  Answers drafts_;  ///< For each request.
};

}  // namespace tombola::bench
