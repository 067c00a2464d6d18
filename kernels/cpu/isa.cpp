#include "kernels/cpu/isa.hpp"

#include <vector>

#include "kernels/cpu/routines.hpp"

namespace tombola::kernels {

std::string_view name(Isa isa) {
  switch (isa) {
    case Isa::neon: return "neon";
    case Isa::avx2: return "avx2";
    case Isa::avx512: return "avx512";
    case Isa::scalar: break;
  }
  return "scalar";
}

std::span<const Isa> supported_isas() {
  // Never freed, since a thread may begin to draw while the process exits.
  static const auto* const supported = new std::vector<Isa>([] {
    std::vector<Isa> found{Isa::scalar};
    for (const Isa isa : {Isa::neon, Isa::avx2, Isa::avx512}) {
      if (vector_routines(isa) != nullptr) found.push_back(isa);
    }
    return found;
  }());
  return *supported;
}

}  // namespace tombola::kernels
