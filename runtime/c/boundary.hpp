#pragma once

// The rules of every C function: errors, null arguments and structs of other sizes.

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "protocol/failure.hpp"
#include "tombola/tombola.h"

namespace tombola::c {

[[noreturn]] void refuse(const char* field, const char* reason);

inline void must(Status status) {
  if (!status.ok()) throw Failure(std::move(status));
}

template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw Failure(result.status());
  return *std::move(result);
}

/// Turns the exception being handled into a code and this thread's message.
tombola_code fail_with_exception() noexcept;

/// Runs the body of a C function.
template <class Body>
tombola_code serve(Body body) noexcept {
  try {
    body();
    return TOMBOLA_OK;
  } catch (...) {
    return fail_with_exception();
  }
}

/// A callback's answer, with the reason that it gave to `tombola_fail`.
Status status_of_callback(const char* name, tombola_code code);

template <class Callback, class... Arguments>
Status call_back(const char* name, Callback callback, Arguments... arguments) {
  tombola_fail(TOMBOLA_OK, nullptr);  // An earlier failure's message is not this one's reason.
  return status_of_callback(name, callback(arguments...));
}

template <class T>
T& required(const char* field, T* pointer) {
  if (pointer == nullptr) refuse(field, "is null");
  return *pointer;
}

/// The place for a new handle, which holds null if the call fails.
template <class T>
T*& cleared(const char* field, T** handle) {
  return required(field, handle) = nullptr;
}

template <class To, class From>
To narrowed(const char* field, From value) {
  if (!std::in_range<To>(value)) refuse(field, "is out of range");
  return static_cast<To>(value);
}

template <class Enum>
Enum enumerator(const char* field, std::int64_t value, Enum last) {
  if (value < 0 || value > static_cast<std::int64_t>(last)) refuse(field, "unknown value");
  return static_cast<Enum>(value);
}

template <class T>
std::span<const T> list(const char* field, const T* items, std::size_t count) {
  if (count == 0) return {};
  if (!std::in_range<std::int32_t>(count)) refuse(field, "its count is out of range");
  return {&required(field, items), count};
}

/// The checked `struct_size` of a caller's struct, which may be null.
std::size_t size_of(const char* field, const void* theirs);

/// Refuses a longer struct that sets a field past the first `known` bytes.
void check_tail(const char* field, const void* theirs, std::size_t known);

/// A caller's struct in this release's layout.
template <class T>
T read(const char* field, const T* theirs) {
  const std::size_t size = size_of(field, theirs);
  T ours{};
  std::memcpy(&ours, theirs, std::min(size, sizeof(T)));
  if (size > sizeof(T)) check_tail(field, theirs, sizeof(T));
  return ours;
}

/// A caller's struct for a result. It is checked first, so that a refused call has no effect.
template <class T>
class Output {
 public:
  Output(const char* field, T* theirs) : theirs_(theirs), size_(size_of(field, theirs)) {}

  void write(T value) const noexcept {
    value.struct_size = size_;
    if (size_ > sizeof(T)) std::memset(theirs_, 0, size_);
    std::memcpy(theirs_, &value, std::min(size_, sizeof(T)));
  }

 private:
  T* theirs_;
  std::size_t size_;
};

}  // namespace tombola::c
