#pragma once

#include <string>

#include "tests/support/catch.hpp"
#include "tombola/tombola.h"

namespace tombola::c_test {

inline void ok(tombola_code code) {
  INFO(tombola_last_error());
  REQUIRE(code == TOMBOLA_OK);
}

inline void refused(tombola_code code, const std::string& message_start) {
  const std::string message = tombola_last_error();
  CHECK(message.substr(0, message_start.size()) == message_start);
  CHECK(code == TOMBOLA_INVALID_ARGUMENT);
}

/// Sets the `struct_size`.
template <class T>
T sized(T value = {}) {
  value.struct_size = sizeof(T);
  return value;
}

/// A runtime, a sampler and a list of events.
struct Handles {
  explicit Handles(const tombola_vocabulary& vocabulary, tombola_runtime_options threads = {}) {
    threads = sized(threads);
    const auto options = sized<tombola_sampler_options>({.vocabulary = &vocabulary});
    ok(tombola_runtime_create(&threads, &runtime));
    ok(tombola_sampler_create(runtime, &options, &sampler));
    ok(tombola_events_create(&events));
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;

  ~Handles() {
    tombola_runtime_destroy(runtime);
    tombola_sampler_destroy(sampler);
    tombola_events_destroy(events);
  }

  tombola_admission open(tombola_request request) const {
    request = sized(request);
    auto admission = sized<tombola_admission>();
    ok(tombola_sampler_open(sampler, &request, &admission));
    return admission;
  }

  tombola_event event(std::size_t index = 0) const {
    auto result = sized<tombola_event>();
    ok(tombola_events_get(events, index, &result));
    return result;
  }

  tombola_runtime* runtime = nullptr;
  tombola_sampler* sampler = nullptr;
  tombola_events* events = nullptr;
};

}  // namespace tombola::c_test
