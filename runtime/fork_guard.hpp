#pragma once

#include <cstdint>

#include "tombola/status.hpp"

namespace tombola {

/// Remembers the process in which an object was made. A child of `fork` has none of its threads,
/// may find any of its locks taken, and shares its descriptors with the parent.
class ForkGuard {
 public:
  ForkGuard();

  /// Whether this is another process. It makes no system call.
  bool forked() const noexcept;

  /// What a call gets there.
  static Status refusal() noexcept;

 private:
  std::uint32_t forks_;
};

}  // namespace tombola
