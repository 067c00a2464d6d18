#include "bench/cpu/peers.hpp"

namespace tombola::bench {

Peers make_peers(const Request& /*request*/, std::int32_t /*vocabulary_size*/) {
  return {.why_none = "built without llama.cpp"};
}

}  // namespace tombola::bench
