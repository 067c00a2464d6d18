#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace tombola::actors {

/// The kernel's id of this thread. glibc has `gettid` only from 2.30 on.
inline pid_t system_thread_id() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace tombola::actors
