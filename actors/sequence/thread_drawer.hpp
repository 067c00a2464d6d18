#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "actors/per_thread.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {

/// The CPU kernels and their buffers. They belong to a thread, not to an actor or a loop, so that
/// they stay in one core's cache.
struct ThreadDrawer {
  explicit ThreadDrawer(bool scalar) : kernels(scalar) {}

  static ThreadDrawer& get(bool scalar) {
    return scalar ? per_thread<struct Plain, ThreadDrawer>(true)
                  : per_thread<struct Vectorised, ThreadDrawer>(false);
  }

  kernels::CpuDrawer kernels;
  std::array<TokenLogprob, limits::max_top_logprobs> top{};
  std::vector<std::int32_t> mask;
};

}  // namespace tombola::actors
