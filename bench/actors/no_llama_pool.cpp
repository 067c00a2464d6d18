#include "bench/actors/cases.hpp"
#include "bench/timing.hpp"

namespace tombola::bench {

void compare_with_llama_pool(Cell& cell, Stepper& ours, std::int32_t /*threads*/) {
  cell.ours_us = interleaved_medians({[&] { return ours.step(); }})[0];
  cell.peer = "none: built without llama.cpp";
}

}  // namespace tombola::bench
