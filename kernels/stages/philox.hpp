#pragma once

#include "kernels/stages/portable.hpp"

namespace tombola::kernels {

/// What random bits are for. The values are part of what a seed means.
enum class Purpose : std::uint8_t {
  draw = 0,
  xtc_coin = 1,
  proposal = 2,
  acceptance = 3,
  redraw = 4,
};

struct PhiloxWords {
  std::uint32_t w0, w1, w2, w3;
};

/// Philox4x32-10 (Salmon et al., 2011). Written out because cuRAND's needs the CUDA toolkit.
TOMBOLA_SHARED PhiloxWords philox(PhiloxWords counter, std::uint64_t key) {
  auto key0 = static_cast<std::uint32_t>(key);
  auto key1 = static_cast<std::uint32_t>(key >> 32);
#ifdef __CUDA_ARCH__
#pragma unroll 1  // Fetching the code would take longer than the loop does.
#endif
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t left = std::uint64_t{0xD2511F53} * counter.w0;
    const std::uint64_t right = std::uint64_t{0xCD9E8D57} * counter.w2;
    counter = {static_cast<std::uint32_t>(right >> 32) ^ counter.w1 ^ key0,
               static_cast<std::uint32_t>(right),
               static_cast<std::uint32_t>(left >> 32) ^ counter.w3 ^ key1,
               static_cast<std::uint32_t>(left)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return counter;
}

/// All the random bits that one row can use.
struct RandomBits {
  std::uint64_t draw = 0;
  std::uint64_t xtc_coin = 0;
  std::uint64_t acceptance = 0;
  std::uint64_t redraw = 0;

  /// `position` counts output tokens. A proposal keeps the XTC coin of the draw that it predicts.
  /// So does a later attempt: a new coin would favour the side on which less is rejected.
  static TOMBOLA_SHARED RandomBits make(std::uint64_t seed, std::int32_t position,
                                        std::int32_t sample, bool proposal = false,
                                        std::uint32_t attempt = 0) {
    const auto bits = [&](Purpose purpose) {
      const PhiloxWords words =
          philox({static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(sample),
                  static_cast<std::uint32_t>(purpose), purpose == Purpose::xtc_coin ? 0 : attempt},
                 seed);
      return (std::uint64_t{words.w1} << 32) | words.w0;
    };
    return {bits(proposal ? Purpose::proposal : Purpose::draw), bits(Purpose::xtc_coin),
            bits(Purpose::acceptance), bits(Purpose::redraw)};
  }
};

/// In [0, 1).
TOMBOLA_SHARED double unit_interval(std::uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

}  // namespace tombola::kernels
