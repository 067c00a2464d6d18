#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/generator.hpp"
#include "tombola/model.hpp"

struct llama_vocab;

namespace tombola {

struct LlamaOptions {
  std::string path;                ///< A GGUF file.
  std::int32_t max_sequences = 8;  ///< With a KV cache at the same time.
  /// The longest sequence. The default is what the model was trained for, up to 4,096.
  std::optional<std::int32_t> context_tokens;
  /// The KV cache that all sequences share. The default holds the longest sequence, and 1,024
  /// tokens for each of the others.
  std::optional<std::int32_t> cache_tokens;
  std::int32_t max_batch_tokens = 512;
  /// The default is half of the processors that the affinity mask and the CPU quota allow.
  std::optional<std::int32_t> threads;
};

/// Replaces llama.cpp's logger, which is global to the process and prints by default, with one that
/// only adds its errors to our messages. Call it before any thread uses llama.cpp.
void silence_llama_log();

/// A forward pass through llama.cpp. The const members are safe from any thread, and the others
/// from one at a time.
class LlamaModel final : public Model {
 public:
  static Result<std::unique_ptr<LlamaModel>> load(const LlamaOptions& options);
  ~LlamaModel() override;

  /// Control tokens, such as the end of a turn, have no text.
  const Vocabulary& vocabulary() const;

  /// llama.cpp's own vocabulary, which lives as long as the model.
  const llama_vocab* native_vocabulary() const;

  /// The vocabulary and the limits of this model.
  GeneratorOptions generator_options() const;

  /// A prompt for the model to continue. Control tokens may be spelt out in it.
  Result<std::vector<Token>> tokenize(std::string_view text) const;

  /// A prompt for the model to answer: a user's message in the model's chat template.
  Result<std::vector<Token>> tokenize_chat(std::string_view message) const;

  /// Reserves what the chunks need. After a failure every KV cache is as it was.
  Result<Logits> forward(const Batch& batch) override;

  /// Like `forward`, with a row for every token of the chunk: the rows that verify a draft.
  Result<Logits> forward_every_token(const Chunk& chunk);

  /// Forgets the sequence's tokens from position `length` on, such as a rejected draft.
  Status truncate(SequenceId sequence, std::int32_t length);

  void release(SequenceId sequence) override;
  bool reserve(SequenceId sequence, std::int32_t length) override;

  /// The two sequences share the cells of their common tokens; nothing is copied.
  Status fork(SequenceId from, SequenceId to) override;

 private:
  struct State;
  explicit LlamaModel(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace tombola
