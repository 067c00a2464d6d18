#pragma once

#include <exception>
#include <initializer_list>
#include <new>
#include <string>
#include <utility>

#include "tombola/status.hpp"

namespace tombola {

/// Carries a status up to the nearest `guarded`.
class Failure : public std::exception {
 public:
  explicit Failure(Status status) : status_(std::move(status)) {}

  const char* what() const noexcept override { return status_.message.c_str(); }
  Code code() const { return status_.code; }

 private:
  Status status_;
};

/// Drops the message if there is no memory for it.
inline Status status_of(Code code, const char* message) noexcept {
  try {
    return {code, message};
  } catch (const std::bad_alloc&) {
    return {code, {}};
  }
}

inline Status status_of(Code code, std::initializer_list<const char*> parts) noexcept {
  try {
    Status status{code};
    for (const char* part : parts) status.message += part;
    return status;
  } catch (const std::bad_alloc&) {
    return {code, {}};
  }
}

inline Status copy_of(const Status& status) noexcept {
  return status_of(status.code, status.message.c_str());
}

inline Status invalid(std::string message) { return {Code::invalid_argument, std::move(message)}; }

inline Status processor_timed_out() noexcept {
  return status_of(Code::busy, "processor: it has not answered within processor_timeout");
}

inline Status unknown_sequence() { return {Code::not_found, "sequence: unknown or closed"}; }

/// Runs a function that returns a `Status` or a `Result`, and turns any exception into one.
template <class Function>
auto guarded(Function&& function) noexcept -> decltype(function()) {
  try {
    return std::forward<Function>(function)();
  } catch (const Failure& failure) {
    return status_of(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return status_of(Code::internal_error, "out of memory");
  } catch (const std::exception& error) {
    return status_of(Code::internal_error, error.what());
  } catch (...) {
    return status_of(Code::internal_error, "unknown exception");
  }
}

/// The same for a function that returns nothing.
template <class Function>
Status attempt(Function&& function) noexcept {
  return guarded([&] {
    std::forward<Function>(function)();
    return Status{};
  });
}

}  // namespace tombola
