#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tombola {

enum class Code : std::uint8_t {
  ok,
  invalid_argument,  ///< The message names the field.
  bad_logits,        ///< The row held a NaN.
  no_candidate,      ///< Every token was banned.
  busy,              ///< No room now; try again once something has finished.
  cancelled,
  not_found,     ///< The id is unknown, or its sequence was closed.
  device_error,  ///< CUDA is missing or reported an error.
  host_error,    ///< The host's model or processor failed.
  internal_error,
};

/// The enumerator's own spelling.
std::string_view name(Code code);

struct [[nodiscard]] Status {
  Code code = Code::ok;
  std::string message;

  bool ok() const { return code == Code::ok; }
};

/// A value, or the status that says why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  /// These throw `std::bad_optional_access` unless `ok()`.
  T& operator*() & { return value_.value(); }
  const T& operator*() const& { return value_.value(); }
  T&& operator*() && { return std::move(value_.value()); }
  T* operator->() { return &value_.value(); }
  const T* operator->() const { return &value_.value(); }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace tombola
