#pragma once

#include <memory>

#include "actors/executor.hpp"
#include "tombola/runtime.hpp"

namespace tombola {

struct Runtime::State {
  std::shared_ptr<actors::Executor> executor;
};

}  // namespace tombola
