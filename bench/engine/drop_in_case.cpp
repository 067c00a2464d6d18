#include "bench/engine/drop_in_case.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "adapters/llama/loaded_model.hpp"
#include "adapters/llama/text.hpp"
#include "bench/llama_chain.hpp"
#include "bench/timing.hpp"
#include "tombola/llama_samplers.hpp"

namespace tombola::bench {
namespace {

constexpr std::int32_t context_tokens = 4096;
constexpr const char* text =
    "The harbour town had one road in and one road out, and in winter the sea closed both of them. "
    "Nobody who lived there minded, until the year when the ferry did not come back from the "
    "islands, and the harbour master had to choose who would go out and look for it.";

/// llama.cpp's defaults.
Params default_params() {
  return {.seed = 1,
          .profile = Profile::llama_cpp,
          .temperature = 0.8,
          .top_k = 40,
          .top_p = 0.95,
          .min_p = 0.05,
          .ignore_eos = true};
}

Params dry_params() {
  Params params = default_params();
  params.repetition_penalty = 1.1;
  params.dry_multiplier = 0.8;
  return params;
}

/// One decode with a row for each token of the text. The samplers take the rows in turn.
struct Decode {
  explicit Decode(const std::string& path)
      : loaded(value_of(llama::load_model({.path = path, .max_sequences = 1}))),
        vocab(llama_model_get_vocab(loaded.model.get())),
        tokens(value_of(llama::tokenize(vocab, text))) {
    std::vector<std::int8_t> wanted(tokens.size(), 1);
    llama_batch batch = llama_batch_get_one(tokens.data(), rows());
    batch.logits = wanted.data();
    require(llama_decode(loaded.context.get(), batch) == 0, "llama_decode failed");
  }

  std::int32_t rows() const { return static_cast<std::int32_t>(tokens.size()); }

  Contender mean_time_us(std::function<void(std::int32_t row)> sample) const {
    return [this, sample = std::move(sample)] {
      const auto sample_all = [&] {
        for (std::int32_t row = 0; row < rows(); ++row) sample(row);
      };
      return wall_time_us(sample_all) / rows();
    };
  }

  Contender mean_time_us(llama_sampler* sampler) const {
    return mean_time_us(
        [=, this](std::int32_t row) { llama_sampler_sample(sampler, loaded.context.get(), row); });
  }

  llama::LoadedModel loaded;
  const llama_vocab* vocab;
  std::vector<Token> tokens;
};

llama_sampler_ptr in_chain(llama_sampler* sampler) {
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  llama_sampler_chain_add(chain.get(), sampler);
  return chain;
}

/// It takes the first candidate, so its time is that of llama.cpp filling the array.
llama_sampler* make_idle_sampler() {
  static llama_sampler_i idle{
      .apply = [](llama_sampler*, llama_token_data_array* array) { array->selected = 0; }};
  return llama_sampler_init(&idle, nullptr);
}

/// Both must leave the same survivors in the array, with the same probabilities.
void check(const Decode& decode, llama_sampler* ours, LlamaChain& peer) {
  std::vector<llama_token_data> candidates(llama_vocab_n_tokens(decode.vocab));
  for (std::int32_t row = 0; row < decode.rows(); ++row) {
    const float* const logits = llama_get_logits_ith(decode.loaded.context.get(), row);
    for (Token id = 0; id < std::ssize(candidates); ++id) candidates[id] = {id, logits[id], 0};
    llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
    llama_sampler_apply(ours, &array);
    const Token token = peer.pick(logits);
    require(array.size == peer.survivors().size(), "the two samplers keep other tokens");
    for (const llama_token_data& theirs : peer.survivors()) {
      const std::span kept(array.data, array.size);
      const auto same = std::ranges::find(kept, theirs.id, &llama_token_data::id);
      require(same != kept.end() && std::abs(same->p - theirs.p) < 1e-4,
              "the two samplers' distributions differ");
    }
    llama_sampler_accept(ours, token);
    peer.accept(token);
  }
}

void measure(const std::string& path, const Params& params, double target, Cell& cell) {
  const Decode decode(path);
  LlamaSamplers samplers =
      value_of(LlamaSamplers::create(value_of(Runtime::create()), decode.vocab));
  const auto make_ours = [&] { return value_of(samplers.make(params, decode.tokens)).sampler; };
  const llama_sampler_ptr ours = in_chain(make_ours());
  const llama_sampler_ptr bare(make_ours());
  const llama_sampler_ptr idle = in_chain(make_idle_sampler());
  LlamaChain peer(params, {cell.key.vocab, context_tokens, decode.vocab});
  for (const Token token : decode.tokens) peer.accept(token);
  check(decode, ours.get(), peer);

  std::vector<Event> events;
  const llama_sampler_ptr direct(make_ours());
  const auto sample_in_place = [&](std::int32_t row) {
    const LlamaSlot slot{direct.get(), row};
    require(samplers.sample(decode.loaded.context.get(), {&slot, 1}, events));
  };
  const std::vector<double> times =
      interleaved_medians({decode.mean_time_us(ours.get()), decode.mean_time_us(peer.native()),
                           decode.mean_time_us(idle.get()), decode.mean_time_us(bare.get()),
                           decode.mean_time_us(sample_in_place)},
                          {.timed = 61});
  cell.ours_us = times[0];
  cell.peer = "llama.cpp's chain";
  cell.peer_us = times[1];
  cell.floor_us = times[2];
  cell.target = faster_than_peer(cell, target);
  std::ostringstream note;
  note << std::fixed << std::setprecision(1) << times[3] << " us outside a chain, " << times[4]
       << " us by LlamaSamplers::sample";
  cell.note = note.str();
}

}  // namespace

void run_drop_in_cases(Run& run, const std::string& model_path, std::int32_t vocabulary_size) {
  run.cell({.case_name = "llama_drop_in", .logits = "real", .vocab = vocabulary_size},
           [&](Cell& cell) { measure(model_path, default_params(), 1.5, cell); });
  run.cell({.case_name = "llama_drop_in_dry", .logits = "real", .vocab = vocabulary_size},
           [&](Cell& cell) { measure(model_path, dry_params(), 4, cell); });
}

}  // namespace tombola::bench
