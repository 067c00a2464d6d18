// Ways for a process to end with work in flight. Each must exit with 0, and none may hang.

#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string_view>

#include "tests/generator/support.hpp"

using namespace tombola;
using namespace tombola::testing;

namespace {

/// Made before `main`, so destroyed after all that the library makes on first use.
struct Server {
  Server() = default;
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  ~Server() {
    generator.reset();
    runtime.reset();
    if (expects_releases && !model->released_each_once()) _exit(1);
  }

  void start(const std::function<void()>& on_plan = [] {}) {
    runtime = value_of(Runtime::create({.workers = 2}));
    generator = value_of(Generator::create(*runtime, model, model->options()));
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      Request request = endless_request(seed, 500);
      if (seed == 7) request.processor = std::make_shared<HookProcessor>(on_plan);
      value_of(generator->submit(std::move(request)));
    }
    wait_until([this] { return model->passes > 20; });
  }

  std::shared_ptr<WatchedModel> model = std::make_shared<WatchedModel>();
  std::optional<Runtime> runtime;
  std::optional<Generator> generator;
  bool expects_releases = false;
};

Server server;
std::atomic<bool> started = false;

/// The main thread's own objects are gone by then, those that it draws with among them.
void serve_once_more() {
  static const Outcome before = run_alone(varied_request(1));
  if (!run_alone(varied_request(1)).same_as(before)) _exit(1);
}

void exit_once_started() {
  wait_until([] { return started.load(); });
  std::exit(0);
}

[[noreturn]] void wait_for_exit() {
  started = true;
  for (;;) pause();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test.
int main(int argc, char** argv) {
  const std::string_view way = argc == 2 ? argv[1] : "";
  if (way == "static_objects") {
    server.expects_releases = true;
    server.start();
  } else if (way == "atexit_handler") {
    serve_once_more();
    std::atexit([] {
      serve_once_more();
      server.expects_releases = true;
      server.start();
    });
  } else if (way == "still_running") {
    static auto* const never_destroyed = new Server;
    never_destroyed->start();
  } else if (way == "from_the_model") {
    server.model->before_forward = [](const Batch&) {
      if (server.model->passes > 20) exit_once_started();
      return Status{};
    };
    server.start();
    wait_for_exit();
  } else if (way == "from_a_processor") {
    server.start([] {
      if (server.model->passes > 20) exit_once_started();
    });
    wait_for_exit();
  } else {
    return 2;
  }
}
