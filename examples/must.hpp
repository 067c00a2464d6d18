#pragma once

// The examples give up at the first failure. A server would fail one request and go on.

#include <iostream>
#include <stdexcept>
#include <tombola/status.hpp>
#include <utility>

inline void must(const tombola::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message);
}

template <class T>
T must(tombola::Result<T> result) {
  must(result.status());
  return *std::move(result);
}

inline int exit_status_of(void (*run)()) {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "failed: " << error.what() << '\n';
    return 1;
  }
}
