#pragma once

#include "kernels/cuda/crew.cuh"
#include "kernels/cuda/few.cuh"

namespace tombola::kernels::cuda {

/// Answers the questions of query.hpp on the lead warp, whose lanes all make the same calls.
///
/// After the scan it keeps a list of all the tokens above some floor. A question that the list
/// covers never touches the row. Otherwise the list is made longer, and if that would overflow it,
/// the crew narrows the answer down with histograms over the row.
class ClusterRow {
 public:
  __device__ explicit ClusterRow(Summary summary) : summary_(summary) {}

  __device__ __noinline__ Key open(const Opening& opening) {
    const RowSource& source = workspace().orders.source;
    __syncwarp();
    warp_copy(pass().row, source);
    __syncwarp();
    if (!opening.edited && lane() == 0) {
      pass().row = {.logits = source.logits, .size = source.size, .dtype = source.dtype};
    }
    // Edits that only lower logits can wait until the few tokens that matter have been found.
    const bool defer_edits = opening.edited && source.slot.marked != nullptr &&
                             opening.mass_scale == 0 && !source.rule.may_raise &&
                             !source.rule.only_allowed;
    crowded_at_ = no_key;
    scan(opening.mass_scale, !defer_edits);
    if (!defer_edits || extent_.first == nan_key || extent_.first == no_key) return extent_.first;

    if (gather(floor_for_count(opening.count + opening.count / 2 + 16), false) && list_count_ > 0) {
      return list_best_;
    }
    scan(0, true);
    return extent_.first;
  }

  __device__ __noinline__ float logit(Token token) const {
    return read(token / octet_size).at(token % octet_size);
  }

  __device__ std::uint64_t row_mass(const Weigher& weigher) {
    if (weighed_scale_ != weigher.scale || row_mass_ == 0) weigh_blocks(weigher, {});
    return row_mass_;
  }

  __device__ __noinline__ Token draw_row(const Weigher& weigher, std::uint64_t bits) {
    const Goal goal{Goal::Kind::random, bits};
    const Found found = weigh_blocks(weigher, goal);
    const std::uint64_t wanted = goal.amount(found.total) - found.before;
    const Octet octet = read(found.index * warp_size + lane());
    const float maximum = from_ordered_bits(summary_.block_maxima[found.index]);
    const Weigher in_block{block_top(maximum), weigher.scale, weigher.lowest};
    std::uint64_t running[octet_size];
    std::uint64_t mine = 0;
#pragma unroll
    for (int i = 0; i < octet_size; ++i) running[i] = mine += in_block.weight(octet.logits[i]);
    const std::uint64_t before = warp_running_sum(mine) - mine;
    const std::uint64_t factor = weigher.weight(maximum);
    int short_of_goal = 0;
#pragma unroll
    for (const std::uint64_t sum : running) {
      short_of_goal += scaled_block_sum(before + sum, factor) < wanted ? 1 : 0;
    }
    return found.index * block_size + __reduce_add_sync(all_lanes, short_of_goal);
  }

  __device__ __noinline__ Totals totals(const Query& query) {
    const bool listed = cover(query);
    post(query, listed);
    run_pass(PassKind::totals, !listed);
    Totals mine;
    for (int warp = lane(); warp < reporting_warps(); warp += warp_size) {
      add_to(mine, workspace().warp_totals[warp]);
    }
    return warp_totals(mine);
  }

  __device__ __noinline__ Key select(const Query& query, Goal goal) {
    const bool prefix = query.order == Order::rank && goal.kind == Goal::Kind::amount;
    // The answer lies among the best tokens, so a list of those may do. Each try lists more.
    for (int attempt = 0; prefix && list_floor_ > query.survivors.last; ++attempt) {
      Selected listed{no_key, 0};
      if (list_floor_ != nan_key) listed = narrow_down(query, goal, true);
      if (listed.key != no_key) return listed.key;
      if (attempt == 3) break;
      const std::int32_t count = query.measure == Measure::count
                                     ? next_count(goal.value)
                                     : list_floor_ == nan_key ? first_count_for_mass : 0;
      const Key floor = count > 0 ? floor_for_count(count)
                                  : floor_for_mass(query.weigher, goal.value, listed.total);
      if (floor >= list_floor_ || !gather(larger(floor, query.survivors.last), count == 0)) break;
    }
    return narrow_down(query, goal, cover(query)).key;
  }

  __device__ __noinline__ Ranked ranked(const Query& query, std::int32_t count) {
    Query best = query;
    KeyRange& range = query.order == Order::rank ? best.survivors : best.window;
    range.last = larger(range.last, select(query, {.value = static_cast<std::uint64_t>(count)}));
    const Key* keys = workspace().list;
    count = list_count_;
    if (list_floor_ > best.survivors.last) {
      count = collect(best, false, false, true);
    } else if (count > few_capacity) {
      keys = workspace().few;
      count = collect(best, true, false, false);
    }
    return {workspace().ranked, Few(best, keys, count).sort_into(workspace().ranked)};
  }

  __device__ __noinline__ void write_probabilities(const Query& query, std::uint64_t total,
                                                   float* out) {
    post(query, false);
    if (lane() == 0) {
      pass().goal.value = total;
      pass().probabilities = out;
    }
    run_pass(PassKind::probabilities, true);
  }

 private:
  /// Enough for the nucleus of most rows, and few enough for the lead's registers.
  static constexpr std::int32_t first_count_for_mass = 48;
  /// Short lists are gathered by the first block alone, which saves two cluster barriers.
  static constexpr std::int32_t most_for_one_block = 256;

  static __device__ Pass& pass() { return workspace().pass; }
  static __device__ int size() { return workspace().orders.source.size; }
  static __device__ int group_count() { return block_count(size()) * groups_per_block; }

  static __device__ __noinline__ Octet read(int octet) { return read_octet(pass().row, octet); }

  static __device__ int reporting_warps() {
    return (pass().whole_cluster ? cluster_size() : 1) * crew_warps;
  }

  static __device__ KeyRange reported_extent() {
    KeyRange mine{no_key, nan_key};
    for (int warp = lane(); warp < reporting_warps(); warp += warp_size) {
      mine.first = larger(mine.first, workspace().warp_totals[warp].first);
      mine.last = smaller(mine.last, workspace().warp_totals[warp].last);
    }
    return {warp_max(mine.first), warp_min(mine.last)};
  }

  __device__ __noinline__ void scan(float mass_scale, bool edits) {
    __syncwarp();
    if (lane() == 0) {
      pass().scan_edits = edits;
      pass().query.measure = mass_scale != 0 ? Measure::weight : Measure::count;
      if (mass_scale != 0) pass().query.weigher = Weigher::make(0, mass_scale);
    }
    run_pass(PassKind::scan, true);
    extent_ = reported_extent();
    const float best = value_of(extent_.first);
    if (!(best > -infinity)) extent_.first = best == -infinity ? no_key : nan_key;
    weighed_scale_ = mass_scale;
    row_mass_ = 0;
    list_floor_ = nan_key;  // The scan uses its memory.
  }

  __device__ __noinline__ Found weigh_blocks(const Weigher& weigher, Goal goal) {
    if (weighed_scale_ != weigher.scale) scan(weigher.scale, true);
    __syncwarp();
    if (lane() == 0) {
      pass().query.weigher = weigher;
      pass().goal = goal;
    }
    run_pass(PassKind::weigh_blocks, false);
    row_mass_ = workspace().found.total;
    return workspace().found;
  }

  /// The extent of the group maxima, cut to the part in which a floor is ever useful.
  __device__ KeyRange useful_extent() const {
    const float top = value_of(extent_.first);
    if (top == value_of(extent_.last)) return {extent_.first, make_key(top, size() - 1)};
    return {extent_.first, larger(extent_.last, last_key_at(top - 56))};
  }

  /// About as many groups as hold a list's worth of tokens.
  static __device__ int most_groups() {
    const auto groups = static_cast<float>(group_count());
    return static_cast<int>(groups * (1 - __expf(__fdividef(-0.9F * list_capacity, groups)))) + 1;
  }

  /// `no_key` if the maxima do not reach what is wanted within the length of a list.
  __device__ __noinline__ Key estimate(const Wanted& wanted) const {
    const Buckets buckets(useful_extent());
    __syncwarp();
    if (lane() == 0) {
      pass().wanted = wanted;
      pass().buckets = buckets;
      pass().floor = list_floor_;
    }
    run_pass(PassKind::estimate, false);
    const Found found = workspace().found;
    const bool too_many = wanted.mass != 0 && found.total > static_cast<unsigned>(most_groups());
    return found.index < 0 || too_many ? no_key : buckets.last_of(found.index);
  }

  __device__ std::int32_t next_count(std::uint64_t goal) const {
    const auto count = static_cast<std::int32_t>(smaller<std::uint64_t>(goal, list_capacity + 1));
    return list_floor_ == nan_key ? count : smaller(4 * larger(count, list_count_), list_capacity);
  }

  __device__ Key floor_for_count(std::int32_t count) const {
    if (count > list_capacity) return no_key;
    if (4 * count <= block_count(size())) return estimate({.maxima = count, .of_blocks = true});
    return estimate({.maxima = smaller(count, most_groups())});
  }

  /// For a goal that is a share of the row's mass, of which the list holds `listed`.
  __device__ __noinline__ Key floor_for_mass(const Weigher& weigher, std::uint64_t goal,
                                             std::uint64_t listed) const {
    constexpr float unit = 1.0F / full_weight;
    const float missing = static_cast<float>(goal - listed) * unit;
    const float heaviest = exp2f((value_of(list_floor_) - weigher.top) * weigher.scale);
    if (missing > heaviest * list_capacity) return no_key;
    __syncwarp();
    if (lane() == 0) pass().query.weigher = weigher;
    const float margin = 0.08F * static_cast<float>(row_mass_ - goal) * unit;
    const Key floor = estimate({.maxima = 1,
                                .mass = missing + margin,
                                .inverse_row_mass = 1 / (static_cast<float>(row_mass_) * unit)});
    return floor != no_key ? floor : floor_for_count(list_capacity);
  }

  /// Sets up a pass over the query's tokens.
  __device__ __noinline__ void post(const Query& query, bool over_list) const {
    const bool by_rank = query.order == Order::rank;
    const KeyRange& window = query.window;
    // A window within one value, as that of the id order always is, is a range of ids.
    const bool by_id = (window.first >> 32) == (window.last >> 32);
    const auto group_of = [](Key key) {
      return static_cast<int>(smaller<unsigned>(token_of(key), size() - 1) / group_size);
    };
    __syncwarp();
    if (lane() != 0) return;
    pass().query = query;
    pass().over_list = over_list;
    pass().list_count = list_count_;
    pass().floor = larger(query.survivors.last, by_rank ? window.last : no_key);
    pass().first_group = by_id ? group_of(window.first) : 0;
    pass().end_group = by_id ? group_of(window.last) + 1 : group_count();
  }

  /// Lists the query's tokens: those of the list in `few`, or those of the row in the list. Returns
  /// their number, or one above the capacity.
  __device__ __noinline__ int collect(const Query& query, bool over_list, bool stop_when_full,
                                      bool whole_cluster) {
    post(query, over_list);
    if (lane() == 0) {
      pass().stop_when_full = stop_when_full;
      workspace().collected = 0;
    }
    run_pass(PassKind::collect, whole_cluster);
    if (!over_list) {
      list_floor_ = nan_key;
      list_count_ = workspace().collected;
    }
    return workspace().collected;
  }

  /// Makes the list hold every token from `floor` up, if they fit.
  __device__ __noinline__ bool gather(Key floor, bool many) {
    floor = larger(floor, last_key_at(-FLT_MAX));
    if (floor <= crowded_at_) return false;
    if (collect({.survivors = {nan_key, floor}}, false, true, many) > list_capacity) {
      crowded_at_ = floor;
      return false;
    }
    list_floor_ = floor;
    list_best_ = reported_extent().first;
    return true;
  }

  /// Whether the list holds, or can be made to hold, all of the query's tokens.
  __device__ bool cover(const Query& query) {
    return list_floor_ <= query.survivors.last || gather(query.survivors.last, false);
  }

  /// Where the order keys near the goal are likely to be.
  __device__ KeyRange likely_extent(const Query& query, Goal goal, bool listed) const {
    const Weigher& weigher = query.weigher;
    if (query.order == Order::id) return {make_key(0, 0), make_key(0, size() - 1)};
    if (query.order != Order::rank) {
      return {first_key_at(0), last_key_at(query.order == Order::nearest ? -14 / weigher.scale : -28)};
    }
    const Key first = smaller(query.survivors.first, extent_.first);
    const float top = value_of(first);
    if (top == value_of(extent_.last)) return {first, make_key(top, size() - 1)};
    if (listed) return {first, larger(query.survivors.last, list_floor_)};
    float depth = 8 * (top - value_of(extent_.last));
    if (query.measure == Measure::weight) {
      // The tokens under this share of the best one's weight cannot make up what the goal leaves.
      const float share = goal.kind == Goal::Kind::amount
                              ? static_cast<float>(row_mass_ - goal.value + 1) / full_weight / size()
                              : 0x1p-28F;
      depth = -__log2f(share) / weigher.scale;
    }
    return {first, larger(query.survivors.last, last_key_at(top - clamped(depth, 0.F, 56.F)))};
  }

  /// Alternates a histogram, which picks a bucket, with listing that bucket, until few are left.
  __device__ __noinline__ Selected narrow_down(const Query& query, Goal goal, bool listed) {
    if (listed && list_count_ <= few_capacity) return select_few(query, goal, false, list_count_);
    Query bucket = query;
    KeyRange extent = likely_extent(query, goal, listed);
    while (true) {
      const Buckets buckets(extent);
      post(bucket, listed);
      if (lane() == 0) {
        pass().buckets = buckets;
        pass().goal = goal;
      }
      run_pass(PassKind::histogram, !listed);
      const Found found = workspace().found;
      if (found.index < 0) return {no_key, found.total};
      goal = {.value = goal.amount(found.total) - found.before};
      const KeyRange range = buckets.range_of(found.index);
      const KeyRange all = query.order == Order::id ? likely_extent(query, goal, listed) : KeyRange{};
      bucket.window = {smaller(smaller(range.first, bucket.window.first), all.first),
                       larger(larger(range.last, bucket.window.last), all.last)};
      const int count = collect(bucket, listed, false, !listed && query.order != Order::id);
      if (count <= few_capacity) return select_few(bucket, goal, listed, count);
      extent = reported_extent();
      bucket.window = extent;
      listed = listed || count <= list_capacity;
    }
  }

  static __device__ __noinline__ Selected select_few(const Query& query, Goal goal, bool in_few,
                                                     int count) {
    return Few(query, in_few ? workspace().few : workspace().list, count).select(goal);
  }

  Summary summary_;
  KeyRange extent_;  ///< From the best key that the scan saw to its lowest group maximum.
  float weighed_scale_ = 0;
  std::uint64_t row_mass_ = 0;  ///< 0 until it is known.
  Key list_floor_ = nan_key;    ///< The list has every token from here up.
  Key list_best_ = no_key;
  std::int32_t list_count_ = 0;
  Key crowded_at_ = no_key;  ///< The tokens from here up are too many for the list.
};

}  // namespace tombola::kernels::cuda
