#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/dialect.hpp"
#include "protocol/json.hpp"

namespace tombola::json {

/// A key of a request, or of the defaults under it.
struct Member {
  std::string key;          ///< "a.b" for the key b of a parameter's object a.
  std::string_view holder;  ///< The object of the body that it stands in, such as `options`.
  const Value* value = nullptr;
  std::string_view setting;  ///< The parameter that it bears on. Empty if the key is unknown.
  KeyReader read = nullptr;  ///< The dialect's own reader, if it has one.
  /// It is no other name of the parameter, but is read together with other keys, as `n_probs` is.
  bool is_switch = false;
  int layer = 0;  ///< The request's objects come first, then the host's defaults and the engine's.
  int rank = 0;   ///< Within a layer, the lowest wins.
  int order = 0;  ///< Keys of one rank must agree, and are read in this order.

  std::string path() const { return holder.empty() ? key : std::string(holder) + "." + key; }
};

/// Each key that is read without a dialect, and the parameter that it bears on. The key of an
/// object of parameters stands for itself.
std::map<std::string_view, std::string_view> settings_by_key();

/// Decides which keys count: those that the dialect reads, and of several for one setting, the one
/// from the top layer with the best rank. Null is the same as absent. It borrows its arguments.
class Body {
 public:
  Body(const Value& request, const Value& host_defaults, Dialect dialect);

  const DialectTable& dialect() const { return dialect_; }
  const Value& request() const { return request_; }

  /// In the order in which to read them.
  const std::vector<Member>& counted() const { return counted_; }
  /// The keys that do not count, but for those that the rules of defaults or a dialect override.
  const std::vector<Member>& unread() const { return unread_; }

  bool is_default(const Member& member) const { return member.layer >= request_layers_; }

  /// Null unless the key counts.
  const Member* find(std::string_view key) const;

 private:
  enum class Names : std::uint8_t { of_dialect, all };

  void add_layer(const Value& object, std::string_view holder, Names names);
  void add_nested_layer(std::string_view holder, Names names);
  void add(Member member, Names names);
  void drop_overridden();

  const DialectTable& dialect_;
  const Value& request_;
  bool has_dialect_;
  Value engine_defaults_;
  int layers_ = 0;
  int request_layers_ = 0;
  std::vector<Member> counted_;
  std::vector<Member> unread_;
};

}  // namespace tombola::json
