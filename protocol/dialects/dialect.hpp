#pragma once

// How each engine reads a body. docs/dialects.md says the same for users.

#include <limits>
#include <span>
#include <string_view>

#include "tombola/params.hpp"

namespace tombola::json {

struct Given;
class Reading;

using KeyReader = void (*)(const Given&, Reading&);

struct DialectKey {
  std::string_view key;
  /// The parameter that it sets, if the key alone does not say. A key with a reader of its own and
  /// no parameter adds to the parameters, once they have been read.
  std::string_view parameter{};
  KeyReader read = nullptr;
};

/// The engine takes a value beyond an end as that end.
struct Clamp {
  std::string_view parameter;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// A body is read by our own names, less those in `lacks`, and by `keys`.
struct DialectTable {
  std::string_view defaults = "{}";  ///< A body, for the keys that are missing.
  /// Of several that set one parameter, the first wins. All of them win over our own name.
  std::span<const DialectKey> keys;
  /// Parameters that clients send to every engine, and that this one ignores.
  std::span<const std::string_view> lacks;
  std::span<const Clamp> clamps;
  std::string_view nested;  ///< An object of the body that holds more of its keys.
  std::string_view extras;  ///< An object of the body in which all of our parameters are read.
  void (*adjust)(Reading&) = nullptr;  ///< Runs last, for what the columns above cannot say.
};

extern const DialectTable llama_server_table;
extern const DialectTable vllm_table;
extern const DialectTable sglang_table;
extern const DialectTable aphrodite_table;
extern const DialectTable transformers_table;

}  // namespace tombola::json
