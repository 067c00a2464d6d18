#pragma once

// What the parts of `tombola._core` share. python/tombola/ wraps that module in the public API.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "python/src/gil.hpp"
#include "runtime/fork_guard.hpp"
#include "tombola/event.hpp"

namespace tombola::python {

namespace nb = nanobind;

using Integers = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Python makes an object for an event only if it is asked for.
struct Events {
  std::vector<Event> all;
};

/// Throws the status as the `tombola.Error` of its code.
[[noreturn]] void throw_error(const Status& status);

/// The exception with its traceback, in UTF-8. nanobind's `what()` crashes on a lone surrogate, so
/// no `python_error` may reach code that calls it.
std::string describe(const nb::python_error& error);

[[noreturn]] inline void refuse(const char* field, const std::string& reason) {
  throw_error({Code::invalid_argument, std::string(field) + ": " + reason});
}

inline void check(const Status& status) {
  if (!status.ok()) throw_error(status);
}

/// Comes before a `Turn`, which a thread of the parent may have had at the fork.
inline void check(const ForkGuard& fork_guard) {
  if (fork_guard.forked()) throw_error(ForkGuard::refusal());
}

template <class T>
T value_of(Result<T> result) {
  check(result.status());
  return *std::move(result);
}

/// Refuses a second caller while it lives. The GIL guards the flag.
class Turn {
 public:
  Turn(bool& taken, const char* refusal) : taken_(taken) {
    if (taken_) throw_error({Code::busy, refusal});
    taken_ = true;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { taken_ = false; }

 private:
  bool& taken_;
};

std::vector<std::int32_t> narrowed(const char* field, const Integers& values);

void bind_parser(nb::module_& module);
void bind_sampler(nb::module_& module);
void bind_generator(nb::module_& module);

}  // namespace tombola::python
