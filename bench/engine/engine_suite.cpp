// A real forward pass: the same decode loop with our sampler and with llama.cpp's chain.

#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <sstream>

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
  int rounds;
};

/// At batch 1 sampling is about 1% of a step, so it takes many rounds to see the difference.
constexpr std::array sizes{Size{1, 63}, Size{8, 15}, Size{32, 9}};
constexpr std::int32_t context_tokens = 256;
constexpr int steps_per_turn = 3;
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
  LlamaChain chain(params, {model.vocabulary().size, context_tokens, model.native_vocabulary()});
  for (const Token token : prompt) chain.accept(token);
  return chain;
}

/// A batch of sequences that go on from one prompt.
class DecodeLoop {
 public:
  using Sample = std::function<void(const Logits&, std::vector<Token>&)>;

  /// The sequences are the model's from `first` on. They fork from sequence 0, which has seen all
  /// of the prompt but its last token.
  DecodeLoop(LlamaModel& model, const std::vector<Token>& prompt, std::int32_t first,
             std::int32_t count, Sample sample)
      : model_(model), tokens_(count, prompt.back()), sample_(std::move(sample)) {
    for (std::int32_t i = 0; i < count; ++i) {
      chunks_.push_back({static_cast<SequenceId>(first + i),
                         static_cast<std::int32_t>(prompt.size() - 1), std::span(&tokens_[i], 1),
                         true});
      require(model.fork(SequenceId{}, chunks_.back().sequence));
    }
  }

  double step_us() {
    return wall_time_us([&] {
             for (int i = 0; i < steps_per_turn; ++i) step();
           }) /
           steps_per_turn;
  }

  double sampling_us() const { return median(sampling_us_); }

 private:
  void step() {
    const Logits logits = value_of(model_.forward({chunks_}));
    sampling_us_.push_back(wall_time_us([&] { sample_(logits, tokens_); }));
    for (Chunk& chunk : chunks_) ++chunk.position;
  }

  LlamaModel& model_;
  std::vector<Token> tokens_;
  std::vector<Chunk> chunks_;
  Sample sample_;
  std::vector<double> sampling_us_;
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

void measure(const std::string& path, Rounds rounds, Cell& cell) {
  const std::int32_t batch = cell.key.batch;
  const auto model = value_of(LlamaModel::load(
      {.path = path, .max_sequences = 2 * batch + 1, .context_tokens = context_tokens}));
  const Runtime runtime = value_of(Runtime::create());
  Sampler sampler = value_of(Sampler::create(runtime, {.vocabulary = model->vocabulary()}));
  const std::vector<Token> prompt = value_of(model->tokenize(prompt_text));
  prefill_and_check(*model, sampler, prompt);

  std::vector<Row> rows;
  std::vector<LlamaChain> chains;
  for (std::int32_t i = 0; i < batch; ++i) {
    rows.push_back({value_of(sampler.open({params_of(i), prompt})).sequence, i});
    chains.push_back(make_chain(*model, prompt, i));
  }
  std::vector<Event> events;
  DecodeLoop ours(*model, prompt, 1, batch, [&](const Logits& logits, std::vector<Token>& tokens) {
    require(sampler.sample({.logits = logits, .rows = rows}, events));
    for (std::int32_t i = 0; i < batch; ++i) tokens[i] = events[i].token.value();
  });
  DecodeLoop peer(*model, prompt, 1 + batch, batch,
                  [&](const Logits& logits, std::vector<Token>& tokens) {
                    for (std::int32_t i = 0; i < batch; ++i) {
                      tokens[i] = chains[i].pick(static_cast<const float*>(logits.row_pointers[i]));
                      chains[i].accept(tokens[i]);
                    }
                  });

  const std::vector<double> step_us =
      interleaved_medians({[&] { return ours.step_us(); }, [&] { return peer.step_us(); }}, rounds);
  cell.ours_us = step_us[0];
  cell.peer = "llama.cpp's chain";
  cell.peer_us = step_us[1];
  cell.target = faster_than_peer(cell, 1);
  std::ostringstream note;
  note << std::fixed << std::setprecision(1) << batch * 1e6 / step_us[0] << " against "
       << batch * 1e6 / step_us[1] << " tokens/s; sampling takes " << ours.sampling_us()
       << " against " << peer.sampling_us() << " us of a step";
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
  for (const Size& size : sizes) {
    const Rounds rounds{.timed = run.quick() ? size.rounds / 3 : size.rounds};
    run.cell({.case_name = "llama", .logits = "real", .vocab = vocabulary, .batch = size.batch},
             [&](Cell& cell) { measure(path, rounds, cell); });
  }
}

const bool registered = register_suite("engine", run_engine);

}  // namespace
}  // namespace tombola::bench
