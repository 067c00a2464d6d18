#include "bench/gpu/our_draws.hpp"

#include <algorithm>
#include <utility>

#include "bench/suite.hpp"
#include "bench/workloads.hpp"

namespace tombola::bench {
namespace {

Sampler make_sampler(const Runtime& runtime, const Layout& layout, bool on_device) {
  SamplerOptions options;
  options.vocabulary.size = layout.vocabulary;
  options.max_sequences = on_device ? layout.rows() : layout.requests();
  if (on_device) options.cuda_device = 0;
  return value_of(Sampler::create(runtime, std::move(options)));
}

}  // namespace

OurDraws::OurDraws(const Runtime& runtime, Layout layout, cudaStream_t stream)
    : layout_(layout),
      stream_(stream),
      tokens_(layout.all_rows(), stream),
      cpu_{make_sampler(runtime, layout, false), {}, {}} {
  for (std::int32_t lane = 0; lane < layout.lanes(); ++lane) {
    Sampler sampler = make_sampler(runtime, layout, true);
    Graph graph = capture(stream, [&] { require(sampler.record(layout.batch, stream)); });
    lanes_.push_back({std::move(sampler), {}, std::move(graph)});
  }
}

void OurDraws::open(const std::string& case_name) {
  std::vector<Request> requests;
  requests.reserve(layout_.requests());
  for (std::int32_t i = 0; i < layout_.requests(); ++i) {
    requests.push_back(case_request(case_name, layout_.vocabulary, i));
  }
  const auto reopen = [&](Group& group, std::int32_t lane, std::int32_t count) {
    for (const SequenceId old : std::exchange(group.sequences, {})) {
      require(group.sampler.close(old));
    }
    for (std::int32_t i = 0; i < count; ++i) {
      const Request& request = requests[layout_.request(lane, i)];
      group.sequences.push_back(value_of(group.sampler.open(request)).sequence);
    }
  };
  reopen(cpu_, 0, layout_.requests());
  for (std::int32_t lane = 0; lane < layout_.lanes(); ++lane) {
    reopen(lanes_[lane], lane, layout_.batch);
  }
}

OurDraws::Answers OurDraws::step(Group& group, std::int32_t lane, Step step) {
  std::vector<Row> rows;
  for (std::int32_t i = 0; i < std::ssize(group.sequences); ++i) {
    Row& row = rows.emplace_back(Row{group.sequences[i], i * (layout_.drafts + 1)});
    if (!drafts_.empty()) row.draft = drafts_[layout_.request(lane, i)];
  }
  step.rows = rows;
  std::vector<Event> events;
  require(group.sampler.sample(step, events));

  Answers answers(rows.size());
  std::size_t row = 0;
  for (const Event& event : events) {
    require(event.status);
    std::vector<Token>& answer = answers.at(row);
    answer.push_back(event.token.value_or(-1));
    if (event.logprobs) {
      for (const TokenLogprob& best : event.logprobs->top) answer.push_back(best.token);
    }
    if (event.last) ++row;
  }
  require(row == rows.size(), "a row got no event");
  return answers;
}

OurDraws::Answers OurDraws::step_on_cpu(const RowPool& pool, std::size_t first_row, bool commit) {
  std::vector<const void*> rows(cpu_.sequences.size() * (layout_.drafts + 1));
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = pool.row(first_row + i).data();
  return step(cpu_, 0, {.logits = {.row_pointers = rows, .dtype = pool.dtype()}, .commit = commit});
}

/// The drafts are what plain decoding draws, so all are accepted and no row is skipped.
void OurDraws::draft(const RowPool& pool) {
  drafts_.clear();
  Answers drafts(cpu_.sequences.size());
  for (std::int32_t position = 0; position < layout_.drafts; ++position) {
    const Answers answers = step_on_cpu(pool, position, true);
    for (std::size_t i = 0; i < drafts.size(); ++i) drafts[i].push_back(answers[i].front());
  }
  for (const SequenceId sequence : cpu_.sequences) {
    require(cpu_.sampler.roll_back(sequence, layout_.drafts));
  }
  drafts_ = std::move(drafts);
}

OurDraws::Answers OurDraws::step_on_gpu(std::int32_t lane, const LaneLogits& logits,
                                        const std::function<void()>& launch_graph) {
  Answers answers = step(lanes_[lane], lane,
                         {.logits = {.data = logits.of(lane),
                                     .rows = layout_.rows(),
                                     .dtype = logits.dtype,
                                     .memory = Memory::device,
                                     .stream = stream_},
                          .commit = layout_.drafts > 0,
                          .device_tokens = tokens_.data() + layout_.first_row(lane),
                          .launch_graph = launch_graph});
  take_back_drafts(lanes_[lane]);
  return answers;
}

/// A step with drafts must commit, and the same drafts are to serve again.
void OurDraws::take_back_drafts(Group& group) const {
  if (layout_.drafts == 0) return;
  for (const SequenceId sequence : group.sequences) {
    require(group.sampler.roll_back(sequence, layout_.drafts + 1));
  }
}

Contender OurDraws::within_steps(Contender replay, const LaneLogits& logits) {
  return [this, replay = std::move(replay), logits] {
    double time_us = 0;
    // Each lane's step stands open while the next lane's is made, and the last runs the graph.
    const std::function<void(std::int32_t)> from = [&](std::int32_t lane) {
      if (lane == layout_.lanes()) return static_cast<void>(time_us = replay());
      step_on_gpu(lane, logits, [&] { from(lane + 1); });
    };
    from(0);
    return time_us;
  };
}

void OurDraws::compare_steps(const RowPool& pool, const LaneLogits& logits) {
  const Answers expected = step_on_cpu(pool, 0, layout_.drafts > 0);
  for (const std::vector<Token>& answer : expected) {
    require(std::ssize(answer) > layout_.drafts, "a draft from plain decoding was rejected");
  }
  take_back_drafts(cpu_);
  tokens_.fill_bytes(-1);
  for (std::int32_t lane = 0; lane < layout_.lanes(); ++lane) {
    const Answers answers = step_on_gpu(lane, logits, [&] {
      check(cudaGraphLaunch(lanes_[lane].graph.get(), stream_), "launching the recorded draw");
    });
    for (std::int32_t i = 0; i < layout_.batch; ++i) {
      const std::vector<Token>& right = expected[layout_.request(lane, i)];
      require(answers[i] == right, "row " + std::to_string(i) + " differs from the CPU's (token " +
                                       std::to_string(answers[i].front()) + " for " +
                                       std::to_string(right.front()) + ")");
    }
  }
}

Route OurDraws::prepare(const std::string& case_name, const RowPool& pool,
                        const LaneLogits& logits) {
  // Long prompts are slow to read, so the sequences go on from cell to cell unless one fails.
  if (std::exchange(open_case_, {}) != case_name) open(case_name);
  if (layout_.drafts > 0) draft(pool);
  compare_steps(pool, logits);
  open_case_ = case_name;
  return {"our draw", [this](std::int32_t lane) {
            require(lanes_[lane].sampler.record(layout_.batch, stream_));
          }};
}

void OurDraws::check_replay(const Contender& replay) {
  const std::vector<Token> expected = tokens_.download();
  require(*std::min_element(expected.begin(), expected.end()) >= 0,
          "a token was not written to the device");
  tokens_.fill_bytes(-1);
  replay();
  require(tokens_.download() == expected, "a replay drew other tokens than its step");
}

}  // namespace tombola::bench
