#pragma once

// After a forward pass the caches are cold, and a step of one row would wait for its own code line
// by line. That code lies in one section, so that all of it can be asked for at once.

#include <cstddef>

/// For a function that every such step runs. Not for templates and inline functions.
#define TOMBOLA_STEP_PATH [[gnu::section("tombola_step_path")]]

// The linker defines these.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-avoid-c-arrays)
extern "C" {
[[gnu::visibility("hidden")]] extern const char __start_tombola_step_path[];
[[gnu::visibility("hidden")]] extern const char __stop_tombola_step_path[];
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-avoid-c-arrays)

namespace tombola {

/// It is always inlined, since GCC drops a call of a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_step_path() {
  constexpr std::ptrdiff_t line_bytes = 64;
  constexpr int into_l2 = 2;
  for (const char* line = __start_tombola_step_path; line < __stop_tombola_step_path;
       line += line_bytes) {
    __builtin_prefetch(line, 0, into_l2);
  }
}

}  // namespace tombola
