#pragma once

// Replaces `operator new`, to count what is held and to fail the library's allocations.

#include <cstdint>
#include <utility>

namespace tombola::testing {

/// From now on one allocation in so many fails, or none for 0. The seed says which. The first
/// `spared` of each thread never fail.
void fail_allocations(std::int32_t one_in, std::uint64_t seed, std::int32_t spared = 0);

/// While one lives, no allocation fails on any thread.
class Truce {
 public:
  Truce();
  Truce(const Truce&) = delete;
  Truce& operator=(const Truce&) = delete;
  ~Truce();
};

std::int64_t failed_allocations();
std::int64_t live_allocations();

/// Says whose code this thread runs while it lives. Only the library's allocations fail, and a
/// thread runs the library's code until it says otherwise.
class Running {
 public:
  enum Whose : bool { library, test };

  explicit Running(Whose whose);
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running();

 private:
  Whose outer_;
};

template <class Call>
auto in_library(Call&& call) {
  const Running running(Running::library);
  return std::forward<Call>(call)();
}

}  // namespace tombola::testing
