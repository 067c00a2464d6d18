// What loading takes from a model's file and from the machine: suppressed tokens, and threads.

#include <ggml-cpp.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "adapters/llama/loaded_model.hpp"
#include "tests/llama/real_model.hpp"
#include "tombola/llama_samplers.hpp"
#include "tombola/sampler.hpp"

namespace tombola::test {
namespace {

struct ModelCopy {
  explicit ModelCopy(const std::vector<Token>& suppressed) {
    ggml_context* data = nullptr;
    const gguf_context_ptr original(gguf_init_from_file(model_path().c_str(), {.ctx = &data}));
    REQUIRE(original);
    const ggml_context_ptr tensors(data);
    const gguf_context_ptr copy(gguf_init_empty());
    gguf_set_kv(copy.get(), original.get());
    gguf_set_arr_data(copy.get(), "tokenizer.ggml.suppress_tokens", GGUF_TYPE_INT32,
                      suppressed.data(), suppressed.size());
    for (std::int64_t i = 0; i < gguf_get_n_tensors(original.get()); ++i) {
      gguf_add_tensor(copy.get(), ggml_get_tensor(data, gguf_get_tensor_name(original.get(), i)));
    }
    REQUIRE(gguf_write_to_file(copy.get(), path.c_str(), false));
  }
  ModelCopy(const ModelCopy&) = delete;
  ModelCopy& operator=(const ModelCopy&) = delete;
  ~ModelCopy() { unlink(path.c_str()); }

  std::string path =
      std::filesystem::temp_directory_path() / ("tombola-" + std::to_string(getpid()) + ".gguf");
};

template <class Vocab>
constexpr bool llama_reads_the_list = requires(const Vocab* vocab) {
  llama_vocab_get_suppress_tokens(vocab, nullptr);
};

Token greedy_token(LlamaModel& model, const Runtime& runtime, const std::vector<Token>& prompt) {
  const Chunk chunk{.tokens = prompt, .wants_logits = true};
  Sampler sampler = checked(Sampler::create(runtime, {model.vocabulary()}));
  const Row row{checked(sampler.open({{.temperature = 0}})).sequence};
  std::vector<Event> events;
  REQUIRE(sampler.sample({checked(model.forward({{&chunk, 1}})), {&row, 1}}, events).ok());
  return events.at(0).token.value();
}

TEST_CASE("a token that the model's file suppresses is never drawn") {
  const Runtime runtime = checked(Runtime::create({.workers = 0}));
  const auto plain = load_model();
  const std::vector<Token> prompt = checked(plain->tokenize("one, two, three, four,"));
  const Token best = greedy_token(*plain, runtime, prompt);

  const ModelCopy copy({-1, best, plain->vocabulary().size});
  const auto model = checked(LlamaModel::load({.path = copy.path, .context_tokens = 16}));
  CHECK(greedy_token(*model, runtime, prompt) != best);

  // The drop-in sees only llama.cpp's vocabulary, so it bans what the stock chain bans.
  LlamaSamplers samplers = checked(LlamaSamplers::create(runtime, model->native_vocabulary()));
  const llama_sampler_ptr sampler(
      checked(samplers.make({.temperature = 0, .logit_bias = {{best, 5}}})).sampler);
  std::vector<llama_token_data> candidates{{best, 9, 0}, {best + 1, 0, 0}};
  llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
  llama_sampler_apply(sampler.get(), &array);
  CHECK(array.data[array.selected].id == (llama_reads_the_list<llama_vocab> ? best + 1 : best));
}

TEST_CASE("the default thread count follows the affinity mask") {
  silence_llama_log();
  const LlamaOptions options{.path = model_path(), .context_tokens = 16};
  std::int32_t threads = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0) return;
    const Result<llama::LoadedModel> loaded = llama::load_model(options);
    if (loaded.ok()) threads = llama_n_threads(loaded->context.get());
  }).join();
  CHECK(threads == 1);
}

}  // namespace
}  // namespace tombola::test
