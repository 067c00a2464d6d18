#pragma once

// Code that lies past the part that a launch fetches takes longer to fetch than to run. So an idle
// warp outside the home CTA runs it first, in a way that changes nothing that is used, and the home
// CTA then finds it in the caches.

#include "kernels/cuda/fast/raw_logprobs.cuh"
#include "kernels/cuda/fast/sorted_cut.cuh"

namespace tombola::kernels::cuda {

/// For the last warp of such a CTA. It runs the fast path's last steps on a single token, after it
/// has changed its own copies of the launch and the descriptor so that nothing leaves the CTA.
__device__ inline void dry_run_last_steps() {
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  if (!plan.summarises && !plan.reports_raw) return;
  write_once([&] {
    ArrayStep& step = space.launch.arrays;
    step.logprobs = step.top_logprobs = nullptr;
    step.ranks = step.top_tokens = nullptr;
    space.descriptor.input.outputs = {};
    space.descriptor.report.top = reinterpret_cast<TokenLogprob*>(space.few_order_keys);
    space.by_order[0] = make_key(-1, 0);
    space.sorted_floor = no_key;
    space.cut = {all_unbanned(), Weigher::make(0, scale_at(1))};
    space.state.token = 0;
  });
  if (plan.summarises) summarize_sorted();
  if (plan.reports_raw) add_raw_logprobs();
}

}  // namespace tombola::kernels::cuda
