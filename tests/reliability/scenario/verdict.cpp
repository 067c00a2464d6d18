#include "tests/reliability/scenario/verdict.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace tombola::testing {
namespace {

constexpr std::array names = {"tokens equal to those drawn alone",
                              "sequences that ran to their end",
                              "beam searches that ran to their end",
                              "cancels before the first token",
                              "cancels between tokens",
                              "cancels with a row in flight",
                              "second cancels",
                              "calls with a stale id",
                              "abandoned rows",
                              "malformed steps",
                              "rows with a draft",
                              "forks",
                              "roll-backs",
                              "restored snapshots",
                              "failed forward passes",
                              "refusals of KV room",
                              "rows with a NaN",
                              "failed allocations",
                              "processors that threw",
                              "processors that stalled",
                              "array steps",
                              "device steps",
                              "late device rows",
                              "device errors",
                              "answers of busy",
                              "stalled readers",
                              "shutdowns with work in flight"};
static_assert(names.size() == static_cast<std::size_t>(Seen::kinds));

std::array<std::atomic<std::uint64_t>, names.size()> counts;

std::array<char, 96> replay_hint;
int replay_hint_size = 0;

void print_replay_hint() { static_cast<void>(!write(2, replay_hint.data(), replay_hint_size)); }

void on_crash(int signal) {
  print_replay_hint();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void violate(std::string_view rule, const Status& status, Where where) {
  std::fprintf(stderr, "%s:%u: not true: %.*s\n", where.file_name(), where.line(),
               static_cast<int>(rule.size()), rule.data());
  if (!status.ok()) {
    const std::string_view code = name(status.code);
    std::fprintf(stderr, "the answer was %.*s: %s\n", static_cast<int>(code.size()), code.data(),
                 status.message.c_str());
  }
  print_replay_hint();
  std::_Exit(1);
}

void name_seed_on_failure(std::uint64_t seed) {
  if (replay_hint_size == 0) {
    for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, on_crash);
  }
  replay_hint_size = std::snprintf(replay_hint.data(), replay_hint.size(),
                                   "to replay it: test-simulation 1 %llu\n",
                                   static_cast<unsigned long long>(seed));
}

// Relaxed, so that counting orders no threads and hides no race.
void note(Seen what, std::uint64_t times) {
  counts[static_cast<std::size_t>(what)].fetch_add(times, std::memory_order_relaxed);
}

bool report_seen() {
  bool all = true;
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::printf("%12llu %s\n", static_cast<unsigned long long>(counts[i].load()), names[i]);
    all = all && counts[i] > 0;
  }
  return all;
}

}  // namespace tombola::testing
