#pragma once

#include <cstdint>

namespace tombola {

enum class LogLevel : std::uint8_t { debug, info, warning, error };

}  // namespace tombola
