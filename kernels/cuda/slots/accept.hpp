#pragma once

// What follows a row's draw: choosing the accepted tokens, and writing an entry's outputs. One
// thread calls each of these.

#include "kernels/cuda/slots/cta.hpp"
#include "kernels/cuda/slots/step.hpp"

namespace tombola::kernels::cuda {

/// What a listed step's event is made from, if the device refused the row.
TOMBOLA_SHARED DrawResult refused_result(EntryStatus refusal) {
  DrawResult result;
  result.code = refusal == EntryStatus::no_room ? Code::busy : Code::invalid_argument;
  return result;
}

TOMBOLA_SHARED EntryStatus status_of(const RowReport& report, Code code) {
  const bool is_told = report.refusal != EntryStatus::ok || code == Code::ok;
  return is_told ? report.refusal : entry_status_of(code);
}

/// Writes one of an entry's tokens, with the node that drew it. Both are -1 past the last.
TOMBOLA_SHARED void write_token(const DrawLaunch& launch, const RowReport& report,
                                std::int32_t index, Token token, std::int32_t node) {
  const ArrayStep& step = launch.arrays;
  if (token >= 0 && report.pending != nullptr) report.pending->tokens[index] = token;
  if (step.path != nullptr) step.path[report.position - report.node + index] = node;
  if (report.tokens == nullptr) return;
  // `Step::device_tokens` promises 0 where there is no token.
  set_token(report.tokens, step.token_type, index, launch.is_listed() ? larger(token, 0) : token);
}

TOMBOLA_SHARED void write_outcome(const DrawLaunch& launch, const RowReport& report,
                                  std::int32_t count, EntryStatus status,
                                  const Steering& steering) {
  const ArrayStep& step = launch.arrays;
  if (step.counts != nullptr) step.counts[report.entry] = count;
  if (step.status != nullptr) step.status[report.entry] = status;
  // The entry that claimed the slot first has it to itself.
  if (report.pending == nullptr || status == EntryStatus::repeated) return;
  report.pending->count = count;
  report.pending->failure = status;
  report.pending->steering = steering;
}

/// For an entry of one position.
TOMBOLA_SHARED void accept_alone(const DrawLaunch& launch, const RowReport& report,
                                 const DrawResult& result) {
  const EntryStatus status = status_of(report, result.code);
  const bool ok = status == EntryStatus::ok;
  write_token(launch, report, 0, ok ? result.token : -1, ok ? 0 : -1);
  write_outcome(launch, report, ok ? 1 : 0, status, result.steering);
}

/// The node to which a node's token leads, or 0 if the entry ends there.
TOMBOLA_SHARED std::int32_t accepted_child(const DraftNode* nodes, std::int32_t width,
                                           std::int32_t node) {
  if (nodes[node].status != EntryStatus::ok || nodes[node].rejects) return 0;
  for (std::int32_t next = node + 1; next < width; ++next) {
    if (nodes[next].parent == node && nodes[next].draft == nodes[node].token) {
      return nodes[next].draws ? next : 0;
    }
  }
  return 0;
}

/// For a position of an entry with drafts. Returns the position that the same cluster must draw
/// next, with this result's steering, or -1.
TOMBOLA_SHARED_COLD std::int32_t accept_drafted(const DrawLaunch& launch,
                                                const RowDescriptor& descriptor,
                                                DrawResult result) {
  const RowReport& report = descriptor.report;
  const std::int32_t first = report.position - report.node;
  DraftNode* const nodes = launch.state.nodes + first;
  DraftNode& own = nodes[report.node];
  own.status = status_of(report, result.code);
  own.token = result.token;
  own.rejects = descriptor.input.task == Task::verify && !result.accepted;
  own.steering = result.steering;
  if (report.in_order) {
    const std::int32_t next = accepted_child(nodes, report.width, report.node);
    if (next != 0) return first + next;
  } else {
    cta::fence();
    if (cta::fetch_add(nodes[0].arrivals, 1) + 1 < report.width) return -1;
    cta::fence();
    nodes[0].arrivals = 0;
  }

  std::int32_t count = 0;
  std::int32_t node = 0;
  Steering steering;
  for (std::int32_t next = 0; nodes[node].status == EntryStatus::ok; node = next) {
    write_token(launch, report, count++, nodes[node].token, node);
    steering = nodes[node].steering;
    next = accepted_child(nodes, report.width, node);
    if (next == 0) break;
  }
  for (std::int32_t i = count; i < report.width; ++i) write_token(launch, report, i, -1, -1);
  write_outcome(launch, report, count, nodes[node].status, steering);
  return -1;
}

/// Keeps a cluster from drawing a position that waits for the one before it.
TOMBOLA_SHARED_COLD void leave_to_first_cluster(RowDescriptor& descriptor) {
  if (!descriptor.report.in_order || descriptor.report.node == 0) return;
  descriptor.draw_nothing();
  descriptor.report = {};
}

}  // namespace tombola::kernels::cuda
