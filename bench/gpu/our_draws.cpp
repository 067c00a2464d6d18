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

void OurDraws::compare_steps(const RowPool& pool, const LaneLogits& logits, bool commit) {
  const Answers expected = step_on_cpu(pool, 0, commit);
  for (const std::vector<Token>& answer : expected) {
    require(std::ssize(answer) > layout_.drafts, "a draft from plain decoding was rejected");
  }
  tokens_.fill_bytes(-1);
  for (std::int32_t lane = 0; lane < layout_.lanes(); ++lane) {
    Group& group = lanes_[lane];
    cudaError_t launched = cudaSuccess;
    const Answers answers =
        step(group, lane,
             {.logits = {.data = logits.of(lane),
                         .rows = layout_.rows(),
                         .dtype = logits.dtype,
                         .memory = Memory::device,
                         .stream = stream_},
              .commit = commit,
              .device_tokens = tokens_.data() + layout_.first_row(lane),
              .launch_graph = [&] { launched = cudaGraphLaunch(group.graph.get(), stream_); }});
    check(launched, "launching the recorded draw");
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
  compare_steps(pool, logits, true);
  // That step carried the whole history to the device. This one carries a token, and stays
  // uncommitted, so that no later plan can change what the replays read.
  if (layout_.drafts == 0) compare_steps(pool, logits, false);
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
