#pragma once

// A row at any address, seen as tiles of the aligned chunks of 16 bytes that hold it. A warp stages
// a tile: it has it copied to shared memory, while it works on the one before in its registers.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

/// A lane has this many consecutive chunks of a tile.
inline constexpr int lane_chunks = tile_chunks / warp_size;

/// Where a chunk of a tile is staged. Neither the copy nor the lanes' reads then share a bank.
__device__ inline int staged_place(int chunk) { return chunk ^ (chunk >> 3 & (lane_chunks - 1)); }

/// The warps that read a row's tiles. One has the tiles `warp`, `warp + warps` and so on.
struct TilePlace {
  int warp;
  int warps;

  /// Neighbouring tiles go to different CTAs, so that a short row is spread over them all. The
  /// leader is the last.
  static __device__ TilePlace of(bool leader_waits) {
    const int size = cluster_size();
    return {warp_index() * size + size - 1 - cluster_rank(),
            size * cta_warps - (leader_waits ? 1 : 0)};
  }
};

class TiledRow {
 public:
  __device__ TiledRow(const void* logits, int size, DType dtype) {
    const int own = warp_index() * tile_chunks;
    copied_at_ = (own + staged_place(lane())) * sizeof(uint4);
    read_at_ = (own + staged_place(lane() * lane_chunks)) * sizeof(uint4);
    const auto address = reinterpret_cast<std::uintptr_t>(logits);
    skipped_bytes_ = static_cast<int>(address % sizeof(uint4));
    chunks_ = reinterpret_cast<const uint4*>(address - skipped_bytes_);
    end_bytes_ = skipped_bytes_ + size * static_cast<int>(size_in_bytes(dtype));
  }

  __device__ explicit TiledRow(const RowSource& row) : TiledRow(row.logits, row.size, row.dtype) {}

  /// Of the first chunk, before the row starts.
  __device__ int skipped_bytes() const { return skipped_bytes_; }

  __device__ int tile_count() const {
    return static_cast<int>(static_cast<unsigned>(end_bytes_ - skipped_bytes_ + tile_bytes - 1) /
                            tile_bytes);
  }

  __device__ bool has(int tile) const {
    return tile >= 0 && tile * tile_bytes + skipped_bytes_ < end_bytes_;
  }

  /// Starts the copy of a tile, if the row has it. What lies past the row's end reads as zeros.
  /// Only the lanes that have a bit in `lanes` get their logits.
  __device__ void stage(int tile, unsigned lanes = all_lanes) const {
    if (tile >= 0 && (tile + 1) * tile_bytes + 16 <= end_bytes_) return stage_inner(tile, lanes);
    if (!has(tile)) return;
    const int first = tile * tile_chunks + lane();
#pragma unroll 1
    for (int i = 0; i < tile_chunks + (copies_next() ? 1 : 0); i += warp_size) {
      const int bytes = clamped(end_bytes_ - 16 * (first + i), 0, 16);
      copy_async(i < tile_chunks ? staged_at(copied_at_) + i : staged_end(),
                 chunks_ + (bytes > 0 ? first + i : 0), bytes);
    }
  }

  /// The same for a tile that is not one of the row's last two.
  __device__ void stage_inner(int tile, unsigned lanes = all_lanes) const {
    const uint4* const from = chunks_ + (tile * tile_chunks + lane());
    uint4* const to = staged_at(copied_at_);
    if (lanes != all_lanes)
      lanes = (skipped_bytes_ != 0 ? lanes | lanes << 1 : lanes) >> lane() / lane_chunks;
#pragma unroll
    for (int i = 0; i < tile_chunks; i += warp_size) {
      if ((lanes >> i / lane_chunks & 1) != 0) copy_async(to + i, from + i);
    }
    if (copies_next()) copy_async(staged_end(), from + tile_chunks);
  }

  /// One of this lane's chunks of the staged tile.
  __device__ uint4 staged_chunk(int index) const {
    return *staged_at(read_at_ ^ index * sizeof(uint4));
  }

  /// The chunk after those.
  __device__ uint4 next_staged_chunk() const {
    const unsigned own = copied_at_ / tile_bytes * tile_chunks;
    const uint4* const of_next_lane =
        workspace().staged + own + staged_place((lane() + 1) * lane_chunks);
    return *(lane() < warp_size - 1 ? of_next_lane : staged_end());
  }

  /// Starts this lane's part of a tile on its way to L2, if the row has it.
  __device__ void prefetch_tile(int tile) const {
    const int offset = tile * tile_bytes + lane() * (tile_bytes / warp_size);
    if (tile >= 0 && offset < end_bytes_)
      prefetch(reinterpret_cast<const std::byte*>(chunks_) + offset);
  }

  /// A scan goes from the row's end to its start. The likely tokens, and so the edited ones, mostly
  /// have low ids, and are then still in L2.
  __device__ int first_of_scan(TilePlace place) const { return tile_count() - 1 - place.warp; }

 private:
  static __device__ uint4* staged_at(unsigned offset) {
    return reinterpret_cast<uint4*>(reinterpret_cast<std::byte*>(workspace().staged) + offset);
  }

  __device__ uint4* staged_end() const {
    return workspace().staged + cta_warps * tile_chunks + copied_at_ / tile_bytes;
  }

  __device__ bool copies_next() const { return lane() < min(skipped_bytes_, 1); }

  unsigned copied_at_;  ///< In bytes: the first staged chunk that this lane copies,
  unsigned read_at_;    ///< and the first that it reads.
  const uint4* chunks_;
  int skipped_bytes_;
  int end_bytes_;  ///< Where the row ends, from the start of the first chunk.
};

}  // namespace tombola::kernels::cuda
