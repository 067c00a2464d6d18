#pragma once

// FlashInfer builds every kernel for five widths of load and picks one by the row's length. Ours
// always pick 16 bytes, so the others are left out. Include this first, with LOAD_ELEMENTS defined.

#include <flashinfer/utils.cuh>
#include <stdexcept>

#undef DISPATCH_ALIGNED_VEC_SIZE
#define DISPATCH_ALIGNED_VEC_SIZE(picked, NAME, ...)                                         \
  {                                                                                          \
    constexpr size_t NAME = LOAD_ELEMENTS;                                                   \
    if ((picked) != NAME) throw std::invalid_argument("rows must be multiples of 16 bytes"); \
    __VA_ARGS__                                                                              \
  }
