#pragma once

namespace tombola::cli {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failed = 1;      ///< The command ran, and some of its work failed.
inline constexpr int exit_wrong_call = 2;  ///< It could not run as it was called.

}  // namespace tombola::cli
