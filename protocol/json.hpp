#pragma once

// Reading JSON as people and clients write it. Everything here refuses by throwing `Refusal`, with
// a message that begins with the field's name; a reader catches it at its entry point.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/params.hpp"

namespace tombola::json {

using Value = nlohmann::json;

/// One member of a body.
struct Given {
  std::string_view key;
  const Value& value;
};

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;

  Status status() const { return {Code::invalid_argument, what()}; }
};

[[noreturn]] void refuse(std::string_view field, std::string_view complaint);

/// "`field` must be `expected`, not `value`"
[[noreturn]] void refuse_value(std::string_view field, std::string_view expected,
                               const Value& value);

/// A user's text as it may stand in a message: quoted, escaped and short.
std::string quoted(std::string_view text);

/// A value can take thirty times the memory of its text, so the size of the text is no bound.
struct ValueLimit {
  std::string_view name;
  std::int32_t most;
};

/// Accepts a byte-order mark, and Python's bare NaN and Infinity, which it reads as strings.
/// Refuses duplicate keys and nesting past `limits::max_json_depth`.
Value parse_object(std::string_view text, ValueLimit limit);

/// The same, within the limits on a request body.
Value parse_body(std::string_view text);

/// These take a number or a string that spells one. A whole number may be written as `40.0`.
double number(const Value& value, std::string_view field);
std::int32_t saturated_integer(const Value& value, std::string_view field);
Token token(const Value& value, std::string_view field);
/// Any signed or unsigned 64-bit integer, or nothing for -1.
std::optional<std::uint64_t> seed(const Value& value, std::string_view field);

bool boolean(const Value& value, std::string_view field);
const std::string& string(const Value& value, std::string_view field);
const Value::array_t& list(const Value& value, std::string_view field);
std::vector<Token> tokens(const Value& value, std::string_view field);

}  // namespace tombola::json
