#pragma once

#include <memory>

#include "actors/system/executor.hpp"
#include "runtime/shutdown.hpp"
#include "tombola/runtime.hpp"

namespace tombola {

struct Runtime::State {
  Lineage lineage;
  std::shared_ptr<actors::Executor> executor;
};

}  // namespace tombola
