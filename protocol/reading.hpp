#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/body.hpp"
#include "protocol/parameters.hpp"
#include "tombola/parser.hpp"

namespace tombola::json {

/// The reading of one body into `Params`. Dialects' readers and rules work through it. Like all of
/// json.hpp, it refuses by throwing `Refusal`.
class Reading {
 public:
  Reading(const Value& request, const Value& host_defaults, const ParserOptions& options,
          std::optional<std::size_t> prompt_size);

  ParsedParams read_all() &&;

  Params& params() { return parsed_.params; }
  const Body& body() const { return body_; }
  std::optional<std::size_t> prompt_size() const { return prompt_size_; }

  /// Reads the key as if there were no dialect.
  void read_as(std::string_view parameter, const Given& given);

  /// The key that set the parameter, or an empty one.
  std::string_view source_of(std::string_view parameter) const;
  /// Whether that key is the request's own, and no default.
  bool is_requested(std::string_view parameter) const;

  /// The value of a key that counts.
  template <class T>
  std::optional<T> get(std::string_view key, T (*read)(const Value&, std::string_view)) const {
    const Member* member = body_.find(key);
    return member == nullptr ? std::nullopt : std::optional(read(*member->value, key));
  }

  bool can_tokenize() const { return options_.tokenizer != nullptr; }
  std::vector<Token> tokenize(std::string_view key, std::string_view text, bool special) const;

  void warn(std::string message) { parsed_.warnings.push_back(std::move(message)); }
  /// The key would change the output, and is not applied in full.
  void mark_unsupported(std::string_view key);
  /// The same with a warning, for a key that no other warning will name.
  void report_unsupported(std::string_view key);

  /// Puts the parameter back to its default.
  void reset(const Parameter& parameter);

 private:
  void read_parameter_key(const Parameter& parameter, const Member& member);
  void read_logprobs();
  void read_dynatemp_bounds();
  void read_beam_switch();
  void read_temperature_last();
  void apply_clamps();
  /// Turns off all that makes a draw random, and leaves the edits.
  void make_greedy();
  void check_ranges();
  void check_order();
  void report_unread();

  /// Sets a field for `key`. If another key has set it, they must agree.
  template <class T>
  void set(std::string_view parameter, std::string_view key, T& field, const T& value);

  const ParserOptions& options_;
  std::optional<std::size_t> prompt_size_;
  ParsedParams parsed_;
  Body body_;
  std::map<std::string_view, std::string_view> sources_;
  /// Why a parameter could not be read. It matters only if its sampler turns out to be on.
  std::map<std::string_view, std::string> unreadable_;
};

/// All that `Parser::parse` does once the text has become a value.
ParsedParams params(const Value& body, const Value& host_defaults, const ParserOptions& options,
                    std::optional<std::size_t> prompt_size);

}  // namespace tombola::json
