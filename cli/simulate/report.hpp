#pragma once

#include <span>

#include "cli/simulate/tally.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::cli {

/// Prints throughput, latencies, where the time went, and the checksum.
void print_report(const Tally& tally, std::span<const SimulatedPass> passes, bool on_device);

}  // namespace tombola::cli
