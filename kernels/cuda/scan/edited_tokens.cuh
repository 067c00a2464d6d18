#pragma once

// The edited tokens' share of a scan. The warp tiles treat those tokens as banned. Before the
// tiles, each CTA lists the edited tokens that lie in them, and puts their maxima into the summary.
// After the tiles, it adds their weights to the block sums.
//
// Edits crowd into the low ids, and each takes a load from memory. The list spreads them over all
// the threads, so that those loads overlap.

#include "kernels/cuda/scan/scan_place.cuh"

namespace tombola::kernels::cuda {

struct EditedToken {
  Token token;
  float logit;
};

/// They borrow the list of candidates, except for its start, which is cleared for the fast path.
inline constexpr int edited_capacity = list_capacity - few_capacity;

__device__ inline EditedToken* edited_tokens() {
  static_assert(sizeof(EditedToken) == sizeof(Key));
  return reinterpret_cast<EditedToken*>(workspace().list + few_capacity);
}

/// Loads and edits the logits of the listed tokens, and raises their groups' maxima to them.
__device__ inline void edit_listed(int count) {
  constexpr int at_once = 3;
  const RowSource& row = workspace().pass.scan.row;
  const int stride = scanning_warps(is_first_scan()) * warp_size;
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x); first < count; first += at_once * stride) {
    Token tokens[at_once];
    Edit edits[at_once];
    unsigned allowed[at_once];
    float logits[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int place = first + i * stride;
      tokens[i] = edited_tokens()[place < count ? place : first].token;
      edits[i] = row.slot.at(tokens[i]);
      allowed[i] = row.mask != nullptr ? mask_word(row, tokens[i] / 32) : ~0U;
    }
    read_unedited_logits(row, tokens, logits);
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int place = first + i * stride;
      if (place >= count) break;
      const float limit = (allowed[i] >> (tokens[i] & 31) & 1) != 0 ? FLT_MAX : -infinity;
      const float logit = row.rule.apply(fminf(logits[i], limit), edits[i]);
      edited_tokens()[place].logit = logit;
      atomicMax(workspace().summary.group_maxima + tokens[i] / group_size, ordered_bits(logit));
    }
  }
}

/// Adds the weights of the listed tokens to their blocks' sums.
__device__ inline void weigh_listed(int count) {
  const Summary& summary = workspace().summary;
  // A warp's lanes take places far apart, since neighbours would queue for one block's atomics.
  const int per_lane = (count + warp_size - 1) / warp_size | 1;
  const int end = min((lane() + 1) * per_lane, count);
  const int warps = scanning_warps(is_first_scan());
#pragma unroll 1
  for (int place = lane() * per_lane + warp_index(); place < end; place += warps) {
    const EditedToken edited = edited_tokens()[place];
    const int block = edited.token / block_size;
    const float top = block_top(from_ordered_bits(summary.block_maxima[block]));
    add_in_halves(summary.block_sums[block],
                  workspace().pass.scan.weigher(top).weight(edited.logit));
  }
}

/// Lists and edits the tokens of this CTA's tiles, in as many batches as they need, and with
/// `weighs` weighs each batch too. Returns their number if the list holds them all, or else -1.
__device__ __noinline__ inline int edit_tokens_of_cta(bool weighs) {
  constexpr int tiles_at_once = 10;  // All of a warp's, up to a vocabulary of 163,840.
  Workspace& space = workspace();
  const RowSource& row = space.pass.scan.row;
  const bool first_scan = is_first_scan();
  const ScanPlace place = place_in_scan(first_scan);
  int batches = 0;
  int total = 0;
#pragma unroll 1
  for (int base = 0; base * tile_size < row.size; base += tiles_at_once * place.warps) {
    const auto group_at = [&](int i) {
      return (base + place.warp + i * place.warps) * warp_size + lane();
    };
    unsigned marked[tiles_at_once];
#pragma unroll
    for (int i = 0; i < tiles_at_once; ++i) {
      marked[i] = group_at(i) * group_size < row.size ? __ldcg(row.slot.marked + group_at(i)) : 0;
    }
    int mine = 0;
#pragma unroll
    for (int i = 0; i < tiles_at_once; ++i) {
      mine += __popc(marked[i]);
      if (marked[i] != 0 && !weighs) space.summary.group_maxima[group_at(i)] = 0;
    }
    const int warp = warp_index();
    const int through = warp_running_sum(mine);
    if (lane() == warp_size - 1) space.warp_sums[warp] = through;
    sync_scan(first_scan);
    const int of_warp =
        lane() < scanning_warps(first_scan) ? static_cast<int>(space.warp_sums[lane()]) : 0;
    const int before = __reduce_add_sync(all_lanes, lane() < warp ? of_warp : 0) + through - mine;
    total = __reduce_add_sync(all_lanes, of_warp);

    int done = 0;
#pragma unroll 1
    do {
      auto index = static_cast<unsigned>(before - done);
#pragma unroll
      for (int i = 0; i < tiles_at_once; ++i) {
#pragma unroll 1
        for (unsigned bits = marked[i]; bits != 0; bits &= bits - 1, ++index) {
          if (index >= edited_capacity) continue;
          edited_tokens()[index].token = group_at(i) * group_size + lowest_bit(bits);
        }
      }
      sync_scan(first_scan);
      const int count = min(total - done, edited_capacity);
      edit_listed(count);
      if (weighs) {
        sync_scan(first_scan);
        weigh_listed(count);
      }
      sync_scan(first_scan);
      ++batches;
      done += edited_capacity;
    } while (done < total);
  }
  return batches <= 1 ? total : -1;
}

/// Ends a weighing scan, with the list from before the tiles if that was whole.
__device__ inline void weigh_edited_tokens() {
  sync_scan(is_first_scan());
  if (const int listed = workspace().edited_listed; listed >= 0) {
    weigh_listed(listed);
  } else {
    edit_tokens_of_cta(true);
  }
  __syncwarp();
}

}  // namespace tombola::kernels::cuda
