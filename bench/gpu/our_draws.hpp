#pragma once

#include <string>
#include <vector>

#include "bench/gpu/layout.hpp"
#include "bench/gpu/stopwatch.hpp"
#include "bench/row_pool.hpp"
#include "tombola/sampler.hpp"

namespace tombola::bench {

/// Tombola's side of the cells of one layout, through the public API. Each lane has a `Sampler`,
/// whose recorded draw is what is timed. Another draws the same on the CPU.
class OurDraws {
 public:
  OurDraws(const Runtime& runtime, Layout layout, cudaStream_t stream);

  /// Brings the case's sequences to a steady step on these logits, which repeat the pool, and
  /// throws unless the device agrees with the CPU. The route records that step's draw.
  Route prepare(const std::string& case_name, const RowPool& pool, const LaneLogits& logits);

  /// Makes each call of `replay` the `launch_graph` of that step in every lane, since a recorded
  /// draw does nothing at any other time.
  Contender within_steps(Contender replay, const LaneLogits& logits);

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
  Answers step_on_gpu(std::int32_t lane, const LaneLogits& logits,
                      const std::function<void()>& launch_graph);
  void take_back_drafts(Group& group) const;
  void compare_steps(const RowPool& pool, const LaneLogits& logits);

  Layout layout_;
  cudaStream_t stream_;
  DeviceArray<Token> tokens_;
  Group cpu_;
  std::vector<Group> lanes_;
  std::string open_case_;
  Answers drafts_;  ///< For each request.
};

}  // namespace tombola::bench
