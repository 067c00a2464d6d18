// A real forward pass: the same decode loop with our sampler and with llama.cpp's chain.

#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <sstream>

#include "bench/engine/drop_in_case.hpp"
#include "bench/llama_chain.hpp"
#include "bench/suite.hpp"
#include "bench/timing.hpp"
#include "bench/workloads.hpp"
#include "tombola/llama_model.hpp"
#include "tombola/sampler.hpp"

namespace tombola::bench {
namespace {

struct Size {
  std::int32_t batch;
  int pairs;  ///< Of steps.
};

/// Sampling is 1 to 3% of a step, which is less than two forward passes differ by.
constexpr std::array sizes{Size{1, 400}, Size{8, 120}, Size{32, 100}};
constexpr std::int32_t prompt_room = 64;
constexpr std::int32_t longest_context = 1024;
constexpr const char* prompt_text =
    "The harbour town had one road in and one road out, and in winter the sea closed both of them. "
    "Nobody who lived there minded, until the year when the ferry";

/// The `dry` case, over the history that the model really has.
Params params_of(std::int32_t row) {
  Params params = case_params("dry", row);
  params.ignore_eos = true;
  return params;
}

LlamaChain make_chain(const LlamaModel& model, const std::vector<Token>& prompt, std::int32_t row) {
  Params params = params_of(row);
  // The same distribution as with temperature first, and llama.cpp scales 40 logits, not all.
  using enum Stage;
  params.samplers = {penalties, dry, top_k, temperature, top_p};
  LlamaChain chain(params, {model.vocabulary().size, longest_context, model.native_vocabulary()});
  for (const Token token : prompt) chain.accept(token);
  return chain;
}

/// A batch of sequences that go on from one prompt, each step's tokens drawn by either sampler.
/// Both are therefore timed on the same text and the same KV cache.
class DecodeLoop {
 public:
  /// The sequences fork from the model's sequence 0, which has seen all of the prompt but its last
  /// token.
  DecodeLoop(LlamaModel& model, Sampler& sampler, const std::vector<Token>& prompt,
             std::int32_t count)
      : model_(model), sampler_(sampler), tokens_(count, prompt.back()) {
    for (std::int32_t i = 0; i < count; ++i) {
      chunks_.push_back({static_cast<SequenceId>(1 + i),
                         static_cast<std::int32_t>(prompt.size() - 1), std::span(&tokens_[i], 1),
                         true});
      require(model.fork(SequenceId{}, chunks_.back().sequence));
      rows_.push_back({value_of(sampler.open({params_of(i), prompt})).sequence, i});
      chains_.push_back(make_chain(model, prompt, i));
    }
    forward();
  }

  struct Times {
    double sampling_us = 0;
    double step_us = 0;
  };

  /// A step is a draw and the pass after it, which our plans run beside.
  Times our_step() {
    const Times times = timed([&] {
      require(sampler_.sample({.logits = logits_, .rows = rows_}, events_));
      for (const Row& row : rows_) tokens_[row.index] = events_[row.index].token.value();
    });
    for (const Row& row : rows_) chains_[row.index].accept(tokens_[row.index]);
    return times;
  }

  Times peer_step() {
    const Times times = timed([&] {
      for (const Row& row : rows_) {
        LlamaChain& chain = chains_[row.index];
        tokens_[row.index] = chain.pick(static_cast<const float*>(logits_.row_pointers[row.index]));
        chain.accept(tokens_[row.index]);
      }
    });
    for (const Row& row : rows_) value_of(sampler_.commit(row.sequence, tokens_[row.index]));
    return times;
  }

 private:
  void forward() {
    logits_ = value_of(model_.forward({chunks_}));
    for (Chunk& chunk : chunks_) ++chunk.position;
  }

  template <class Sample>
  Times timed(Sample sample) {
    const double sampling_us = wall_time_us(sample);
    return {sampling_us, sampling_us + wall_time_us([&] { forward(); })};
  }

  LlamaModel& model_;
  Sampler& sampler_;
  std::vector<Token> tokens_;
  std::vector<Chunk> chunks_;
  std::vector<Row> rows_;
  std::vector<LlamaChain> chains_;
  std::vector<Event> events_;
  Logits logits_;
};

/// Feeds the prompt as sequence 0, and requires both samplers to make the same of its last row.
void prefill_and_check(LlamaModel& model, Sampler& sampler, const std::vector<Token>& prompt) {
  const Chunk chunk{.tokens = prompt, .wants_logits = true};
  const Logits logits = value_of(model.forward({{&chunk, 1}}));
  std::vector<float> ours(model.vocabulary().size);
  const Row row{.sequence = value_of(sampler.open({params_of(0), prompt})).sequence,
                .probabilities = ours.data()};
  std::vector<Event> events;
  require(sampler.sample({.logits = logits, .rows = {&row, 1}}, events));
  require(sampler.close(row.sequence));

  LlamaChain chain = make_chain(model, prompt, 0);
  chain.pick(static_cast<const float*>(logits.row_pointers[0]));
  double difference = 0;
  for (const auto& theirs : chain.survivors()) difference += std::abs(theirs.p - ours[theirs.id]);
  require(difference < 1e-3, "the two samplers' distributions differ");
  require(model.truncate(SequenceId{}, static_cast<std::int32_t>(prompt.size() - 1)));
}

void measure(const std::string& path, int pairs, Cell& cell) {
  const std::int32_t batch = cell.key.batch;
  const auto model = value_of(LlamaModel::load(
      {.path = path, .max_sequences = batch + 1, .context_tokens = prompt_room + 2 * pairs}));
  const Runtime runtime = value_of(Runtime::create());
  Sampler sampler = value_of(Sampler::create(runtime, {.vocabulary = model->vocabulary()}));
  const std::vector<Token> prompt = value_of(model->tokenize(prompt_text));
  prefill_and_check(*model, sampler, prompt);

  DecodeLoop loop(*model, sampler, prompt, batch);
  std::vector<double> gains;
  std::vector<double> peer_step_us;
  std::vector<double> our_sampling_us;
  std::vector<double> peer_sampling_us;
  for (int pair = 0; pair < pairs; ++pair) {
    // The order alternates, since each pass has one more token to attend to.
    DecodeLoop::Times ours;
    if (pair % 2 == 0) ours = loop.our_step();
    const DecodeLoop::Times peer = loop.peer_step();
    if (pair % 2 != 0) ours = loop.our_step();
    gains.push_back(peer.step_us / ours.step_us);
    peer_step_us.push_back(peer.step_us);
    our_sampling_us.push_back(ours.sampling_us);
    peer_sampling_us.push_back(peer.sampling_us);
  }

  cell.peer = "llama.cpp's chain";
  cell.peer_us = median(peer_step_us);
  cell.ours_us = *cell.peer_us / median(gains);
  cell.target = faster_than_peer(cell, 1);
  // The number of pairs below the true median is binomial.
  const double margin = 0.98 / std::sqrt(pairs);
  std::ostringstream note;
  note << std::fixed << std::setprecision(3) << median(gains) << "x, 95% interval "
       << quantile(gains, 0.5 - margin) << " to " << quantile(gains, 0.5 + margin) << "; "
       << std::setprecision(1) << batch * 1e6 / *cell.ours_us << " against "
       << batch * 1e6 / *cell.peer_us << " tokens/s; sampling takes " << median(our_sampling_us)
       << " against " << median(peer_sampling_us) << " us of a step";
  cell.note = note.str();
}

void run_engine(Run& run) {
  const char* const path = std::getenv("TOMBOLA_MODEL");
  require(path != nullptr, "set TOMBOLA_MODEL to a GGUF file, as './dev bench engine' does");
  silence_llama_log();
  const std::int32_t vocabulary =
      value_of(LlamaModel::load({.path = path, .max_sequences = 1, .context_tokens = 2}))
          ->vocabulary()
          .size;
  run_drop_in_cases(run, path, vocabulary);
  for (const Size& size : sizes) {
    const int pairs = run.quick() ? size.pairs / 8 : size.pairs;
    run.cell({.case_name = "llama", .logits = "real", .vocab = vocabulary, .batch = size.batch},
             [&](Cell& cell) { measure(path, pairs, cell); });
  }
}

const bool registered = register_suite("engine", run_engine);

}  // namespace
}  // namespace tombola::bench
