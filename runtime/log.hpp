#pragma once

#include <functional>
#include <string_view>

#include "actors/system/executor.hpp"
#include "tombola/runtime.hpp"

namespace tombola {

/// A private logger that ends in the host's sink, or an empty function if there is no sink. It
/// passes on one message at a time, and never throws.
std::function<void(LogLevel, std::string_view)> make_log(
    std::function<void(LogLevel, std::string_view)> sink, LogLevel level);

}  // namespace tombola
