#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tombola/request.hpp"

namespace tombola {

/// The checks that need no vocabulary. A message begins with the name of the field.
Status validate_ranges(const Params& params);

Status validate(const Vocabulary& vocabulary);

/// The parameters, the tokens and the sample index. Quick enough for the host's thread.
Status validate(const Request& request, const Vocabulary& vocabulary);

/// One for each parameter that is set but has no effect, or not the one that it asks for.
std::vector<std::string> warnings_for(const Params& params);

/// "`field` is past limits::`limit_name` (`limit`)", as `invalid_argument`.
Status past_limit(std::string_view field, std::string_view limit_name, std::int64_t limit);

}  // namespace tombola
