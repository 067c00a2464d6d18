#include "bench/gpu/targets.hpp"

#include <algorithm>

#include "bench/workloads.hpp"

namespace tombola::bench {
namespace {

constexpr double noise = 1.02;

bool is_common(const CellKey& key) {
  return std::ranges::find(common_cases(), key.case_name) != common_cases().end();
}

bool has_standard_rows(const CellKey& key) {
  return key.vocab == standard_vocabulary && (key.logits == "confident" || key.logits == "unsure");
}

bool same_rows(const CellKey& a, const CellKey& b) {
  return a.logits == b.logits && a.vocab == b.vocab && a.batch == b.batch;
}

template <class Matches>
std::optional<double> slowest(const std::vector<Cell>& cells, Matches matches) {
  std::optional<double> time_us;
  for (const Cell& cell : cells) {
    if (matches(cell.key)) time_us = std::max(time_us, cell.ours_us);
  }
  return time_us;
}

}  // namespace

std::optional<Target> gpu_target(const Cell& cell, const std::vector<Cell>& earlier) {
  const CellKey& key = cell.key;
  const auto within = [&](double factor, std::optional<double> reference_us,
                          const char* name) -> std::optional<Target> {
    if (!cell.ours_us || !reference_us) return std::nullopt;
    return at_most(*cell.ours_us, factor, *reference_us, name);
  };
  const auto beside = [&](const CellKey& other) {
    return same_rows(other, key) && other.dtype == key.dtype && is_common(other);
  };

  if (!has_standard_rows(key)) {
    std::optional<double> limit_us = slowest(earlier, [&](const CellKey& other) {
      return has_standard_rows(other) && is_common(other) && other.batch == key.batch &&
             other.dtype == key.dtype;
    });
    if (limit_us) *limit_us *= static_cast<double>(key.vocab) / standard_vocabulary;
    return within(3, limit_us, "our slowest case, per logit");
  }
  if (key.case_name == "greedy") {
    return key.batch == 256 ? within(1.3, cell.floor_us, "the floor") : std::nullopt;
  }
  if (key.case_name == "mixed") return within(1, slowest(earlier, beside), "our slowest case");
  if (key.case_name == "penalties" || key.case_name == "dry") {
    const auto top_k = [&](const CellKey& other) {
      return beside(other) && other.case_name == "top_k";
    };
    return within(1.25, slowest(earlier, top_k), "our top_k");
  }
  if (!is_common(key)) return std::nullopt;
  return faster_than_peer(cell, key.case_name == "top_k" ? 2 : 3);
}

bool is_slower_than_f32(const Cell& cell, const std::vector<Cell>& earlier) {
  const std::optional<double> f32_us = slowest(earlier, [&](const CellKey& other) {
    return same_rows(other, cell.key) && other.case_name == cell.key.case_name &&
           other.dtype == "f32";
  });
  return f32_us && cell.ours_us > *f32_us * noise;
}

}  // namespace tombola::bench
