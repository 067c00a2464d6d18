#include "bench/gpu/rig.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "bench/gpu/probes.hpp"
#include "bench/suite.hpp"
#include "bench/workloads.hpp"

namespace tombola::bench {
namespace {

constexpr Rounds trial = {.warm_up = 1, .timed = 3};

bool peer_has_case(const std::string& name) {
  return name == "greedy" || name == "temperature" || name == "top_k" || name == "top_p" ||
         name == "min_p";
}

/// A kernel that faults takes the CUDA context with it, so there must be a way to leave one out.
bool is_skipped(const Route& route) {
  const char* part = std::getenv("TOMBOLA_SKIP_ROUTE");
  return part != nullptr && *part != '\0' && route.name.find(part) != std::string::npos;
}

}  // namespace

Rig::Rig(const Runtime& runtime, Layout layout, cudaStream_t stream, Stopwatch& stopwatch)
    : layout_(layout),
      stream_(stream),
      stopwatch_(stopwatch),
      logits_(layout.lanes() * layout.logits_per_lane() * sizeof(float), stream),
      ours_(runtime, layout, stream),
      peer_(Peer::create(layout, stream)) {}

Contender Rig::fastest_read(const LaneLogits& logits) {
  std::vector<Contender> reads;
  for (const int loads : {1, 2, 4, 8}) {
    const auto read = [&](std::int32_t lane) {
      check(launch_read(logits.of(lane), logits.bytes_per_lane(), loads, stream_), "reading");
    };
    reads.push_back(stopwatch_.contender({"the floor", read}, layout_.lanes()));
  }
  const std::vector<double> times_us = interleaved_medians(reads, trial);
  return reads[std::min_element(times_us.begin(), times_us.end()) - times_us.begin()];
}

std::optional<Rig::Entrant> Rig::fastest_peer_route(Cell& cell, RowPool& pool,
                                                    const LaneLogits& logits) {
  if (!peer_has_case(cell.key.case_name)) {
    cell.peer = "no peer for this case";
    return std::nullopt;
  }
  if (!peer_) {
    cell.peer = "no peer: built without FlashInfer";
    return std::nullopt;
  }
  const Params params = case_params(cell.key.case_name);
  std::optional<Entrant> best;
  for (const Route& route : peer_->routes(params, logits)) {
    try {
      require(!is_skipped(route), "skipped");
      Entrant entrant{route.name, stopwatch_.contender(route, layout_.lanes())};
      peer_->tokens().fill_bytes(-1);
      const double first_us = entrant.replay();
      pool.check_draws(peer_->tokens().download(), params);
      if (best && first_us > 2 * best->time_us && entrant.replay() > 2 * best->time_us) continue;
      entrant.time_us = interleaved_medians({entrant.replay}, {0, trial.timed}).front();
      if (!best || entrant.time_us < best->time_us) best = std::move(entrant);
    } catch (const std::exception& failure) {
      check(cudaStreamSynchronize(stream_), route.name.c_str());
      cell.note += (cell.note.empty() ? "left out " : "; ") + route.name + ": " + failure.what();
    }
  }
  cell.peer = best ? peer_->name() + ": " + best->name : "no peer: no route serves these rows";
  return best;
}

void Rig::measure(Cell& cell, RowPool& pool, Rounds rounds) {
  logits_.repeat(pool.bytes());
  const LaneLogits logits{layout_, pool.dtype(), logits_.data()};

  const std::string request_case = layout_.drafts > 0 ? "top_k" : cell.key.case_name;
  const Contender ours = ours_.within_steps(
      stopwatch_.contender(ours_.prepare(request_case, pool, logits), layout_.lanes()), logits);
  ours_.check_replay(ours);

  std::vector<Contender> contenders = {ours, fastest_read(logits)};
  const std::optional<Entrant> peer = fastest_peer_route(cell, pool, logits);
  if (peer) contenders.push_back(peer->replay);
  const std::vector<double> times_us = interleaved_medians(contenders, rounds);
  cell.ours_us = times_us[0];
  cell.floor_us = times_us[1];
  if (peer) cell.peer_us = times_us[2];
}

}  // namespace tombola::bench
