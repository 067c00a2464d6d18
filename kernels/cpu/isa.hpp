#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tombola::kernels {

/// The instruction sets with kernels. All give the same tokens. Vectors without a fused
/// multiply-add could not, so such processors get the scalar code.
enum class Isa : std::uint8_t { scalar, neon, avx2, avx512 };

/// The enumerator's own spelling.
std::string_view name(Isa isa);

/// Those that this processor runs, from `scalar` to the fastest.
std::span<const Isa> supported_isas();

}  // namespace tombola::kernels
