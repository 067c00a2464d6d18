#pragma once

#include <chrono>
#include <cstdint>

namespace tombola::actors {

inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Stopwatch {
 public:
  std::int64_t elapsed_ns() const { return now_ns() - start_ns_; }

 private:
  std::int64_t start_ns_ = now_ns();
};

}  // namespace tombola::actors
