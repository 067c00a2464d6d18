#pragma once

// How a scenario fails, and what the scenarios have been through.

#include <cstdint>
#include <experimental/source_location>
#include <string_view>

#include "tombola/status.hpp"

namespace tombola::testing {

using Where = std::experimental::source_location;  // Clang 14 lacks the standard one.

/// Ends the process at once, from any thread. The status is the answer that broke the rule.
[[noreturn]] void violate(std::string_view rule, const Status& status = {},
                          Where where = Where::current());

inline void require(bool holds, std::string_view rule, const Status& status = {},
                    Where where = Where::current()) {
  if (!holds) violate(rule, status, where);
}

/// From now on a violation or a crash names this seed.
void name_seed_on_failure(std::uint64_t seed);

enum class Seen : std::uint8_t {
  right_token,
  finished_sequence,
  finished_search,
  cancel_before_a_token,
  cancel_between_tokens,
  cancel_in_flight,
  second_cancel,
  stale_id,
  abandoned_step,
  malformed_step,
  draft,
  fork,
  roll_back,
  restore,
  failed_pass,
  no_kv_room,
  nan_row,
  failed_allocation,
  throwing_processor,
  stalled_processor,
  array_step,
  device_step,
  late_device_row,
  device_error,
  busy,
  stalled_reader,
  shutdown_in_flight,
  kinds
};

void note(Seen what, std::uint64_t times = 1);

/// Prints the counts. Returns false if one is 0, since the scenarios then prove less than they say.
bool report_seen();

}  // namespace tombola::testing
