#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/params.hpp"

namespace tombola {

/// Turns text into ids, adding no start or end token. With `special`, text that spells a special
/// token becomes that token. It is called inside `Parser::parse`, on the caller's thread.
using Tokenizer = std::function<Result<std::vector<Token>>(std::string_view text, bool special)>;

/// The most that a request may ask for. More is refused, except that `max_tokens` is lowered.
struct Caps {
  std::optional<std::int32_t> n;
  std::optional<std::int32_t> beam_width;
  std::optional<std::int32_t> logprobs;
  std::optional<std::int32_t> max_tokens;  ///< Also for a request that sets none.
};

struct ParserOptions {
  /// With one, `parse` checks all that opening a request checks of its parameters.
  std::optional<Vocabulary> vocabulary;
  Dialect dialect = Dialect::none;  ///< For a body that names none.
  std::string defaults;             ///< A JSON body. Its settings apply where a request has none.
  Caps caps;
  Tokenizer tokenizer;  ///< Without one, text that must be tokenized is refused.
  /// Keys that the host applies itself, such as `grammar`. They get no warning.
  std::vector<std::string> host_keys;
  bool refuse_unsupported = false;  ///< Refuses a body in place of listing `unsupported`.
};

/// Reads and checks request bodies as one host wants them read. It needs no `Runtime` or `Sampler`.
/// Copies share their state, and any thread may use them.
class Parser {
 public:
  /// Refuses defaults that a request would be refused or warned for.
  static Result<Parser> create(ParserOptions options = {});

  /// Only transformers' `max_length` and `min_length` need the number of tokens in the prompt.
  Result<ParsedParams> parse(std::string_view json,
                             std::optional<std::size_t> prompt_size = {}) const;

 private:
  struct State;

  explicit Parser(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A JSON object with every parameter by its name. One that is not set is null.
std::string params_to_json(const Params& params);

}  // namespace tombola
