#include "bench/actors/cases.hpp"

namespace tombola::bench {
namespace {

void run_actors(Run& run) {
  for (const Suite cells : {batch_one_cells, scaling_cells, overlap_cell, isolation_cell,
                            admission_cells, idle_cell, memory_cells, half_batch_cells}) {
    cells(run);
  }
}

const bool registered = register_suite("actors", run_actors);

}  // namespace
}  // namespace tombola::bench
