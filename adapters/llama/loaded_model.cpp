#include "adapters/llama/loaded_model.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "adapters/llama/log.hpp"
#include "adapters/llama/suppressed.hpp"
#include "runtime/cores.hpp"
#include "tombola/limits.hpp"

namespace tombola::llama {
namespace {

constexpr std::int32_t default_context_tokens = 4096;
constexpr std::int32_t default_tokens_per_sequence = 1024;

Status check_range(const char* field, std::optional<std::int32_t> value, std::int32_t low,
                   std::int32_t high) {
  if (!value || (*value >= low && *value <= high)) return {};
  return {Code::invalid_argument, std::string(field) + ": must be from " + std::to_string(low) +
                                      " to " + std::to_string(high) + ", not " +
                                      std::to_string(*value)};
}

Status check(const LlamaOptions& options) {
  const auto most_sequences = static_cast<std::int32_t>(llama_max_parallel_sequences());
  for (const Status& status : {
           check_range("max_sequences", options.max_sequences, 1, most_sequences),
           check_range("context_tokens", options.context_tokens, 2, limits::max_history),
           check_range("cache_tokens", options.cache_tokens, 2, limits::max_history),
           check_range("max_batch_tokens", options.max_batch_tokens, options.max_sequences,
                       limits::max_history),
           check_range("threads", options.threads, 1, GGML_MAX_N_THREADS),
       }) {
    if (!status.ok()) return status;
  }
  if (std::error_code ignored; !std::filesystem::is_regular_file(options.path, ignored)) {
    return {Code::invalid_argument, "there is no model file '" + options.path + "'"};
  }
  return {};
}

void start_backends() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    llama_backend_init();
  });
}

Status choose_limits(LoadedModel& loaded, const LlamaOptions& options) {
  const std::int32_t trained = llama_model_n_ctx_train(loaded.model.get());
  // Past its training a model with learnt positions reads outside their table, and aborts.
  const std::int32_t longest = std::min(trained, options.cache_tokens.value_or(trained));
  const std::int32_t context =
      options.context_tokens.value_or(std::min(longest, default_context_tokens));
  loaded.max_sequences = options.max_sequences;
  loaded.context_tokens = context;
  loaded.cache_tokens = options.cache_tokens.value_or(
      context + (options.max_sequences - 1) * std::min(context, default_tokens_per_sequence));
  loaded.max_batch_tokens = options.max_batch_tokens;
  return check_range("context_tokens", context, 2, longest);
}

llama_context_params context_params(const LoadedModel& loaded,
                                    std::optional<std::int32_t> threads) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = std::max(loaded.cache_tokens, loaded.max_sequences);
  params.n_batch = loaded.max_batch_tokens;
  params.n_seq_max = loaded.max_sequences;
  params.n_threads = params.n_threads_batch =
      threads.value_or(std::clamp(usable_cores() / 2, 1, GGML_MAX_N_THREADS));
  params.kv_unified = true;  // One cache for all sequences, so that a fork copies nothing.
  return params;
}

}  // namespace

Result<LoadedModel> load_model(const LlamaOptions& options) {
  if (Status status = check(options); !status.ok()) return status;
  start_backends();
  clear_logged_error();

  LoadedModel loaded;
  loaded.model.reset(
      llama_model_load_from_file(options.path.c_str(), llama_model_default_params()));
  if (!loaded.model) {
    return failure(Code::invalid_argument, "'" + options.path + "' is no GGUF model that loads");
  }
  if (Status status = choose_limits(loaded, options); !status.ok()) return status;

  loaded.context.reset(
      llama_init_from_model(loaded.model.get(), context_params(loaded, options.threads)));
  if (!loaded.context) {
    return failure(Code::host_error, "llama.cpp could not make a cache of " +
                                         std::to_string(loaded.cache_tokens) + " tokens");
  }
  if (llama_model_has_encoder(loaded.model.get()) ||
      llama_get_memory(loaded.context.get()) == nullptr ||
      llama_vocab_type(llama_model_get_vocab(loaded.model.get())) == LLAMA_VOCAB_TYPE_NONE) {
    return Status{Code::invalid_argument,
                  "'" + options.path + "' is no decoder-only language model with a vocabulary"};
  }
  // llama.cpp may grant less, and aborts on a batch larger than it granted.
  loaded.max_batch_tokens = static_cast<std::int32_t>(llama_n_batch(loaded.context.get()));
  loaded.suppressed_tokens =
      suppressed_tokens(options.path, llama_model_get_vocab(loaded.model.get()));
  return loaded;
}

}  // namespace tombola::llama
