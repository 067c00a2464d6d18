#include "bench/gpu/peer.hpp"

namespace tombola::bench {

std::unique_ptr<Peer> Peer::create(Layout /*layout*/, cudaStream_t /*stream*/) { return nullptr; }

}  // namespace tombola::bench
