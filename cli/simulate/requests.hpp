#pragma once

#include <cstdint>
#include <string_view>

#include "cli/simulate/simulate.hpp"
#include "tombola/request.hpp"

namespace tombola::cli {

struct SimulatedRequest {
  std::string_view case_name;
  Request request;
};

/// Depends on the seed, the case, the lengths and `index`, and on no other option.
SimulatedRequest make_request(const SimulateOptions& options, std::int32_t vocabulary_size,
                              std::int32_t index);

}  // namespace tombola::cli
