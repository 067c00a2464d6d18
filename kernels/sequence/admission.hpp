#pragma once

#include <cstdint>

#include "tombola/request.hpp"

namespace tombola::kernels {

/// Whether a request that resumes needs a `Steering`.
bool steers(const Params& params);

/// How many sequences a request opens: its samples, or its beams.
std::int32_t sequence_count(const Params& params);

/// Checks a request and hands out its seed and its ids, which are consecutive and unique in the
/// process. Safe on any thread. `StepLoop::admit` takes the result.
Result<Admission> make_admission(const Request& request, const Vocabulary& vocabulary);

/// The first of `count` ids that nothing has had before.
SequenceId fresh_ids(std::int32_t count);

}  // namespace tombola::kernels
