#include "runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "actors/system/callback_scope.hpp"
#include "protocol/utf8.hpp"

namespace tombola {
namespace {

using Sink = std::function<void(LogLevel, std::string_view)>;

/// In the order of `LogLevel`.
constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                            spdlog::level::err};

class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HostSink(Sink sink) : sink_(std::move(sink)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const auto level = std::ranges::find(levels, message.level) - levels.begin();
    try {
      // The message of a host's exception may quote a user.
      sink_(static_cast<LogLevel>(level),
            printable({message.payload.data(), message.payload.size()}));
    } catch (...) {
      return;  // spdlog would print it, and there is nobody else to tell.
    }
  }

  void flush_() override {}

  Sink sink_;
};

}  // namespace

std::function<void(LogLevel, std::string_view)> make_log(Sink sink, LogLevel level) {
  if (!sink) return {};
  auto logger =
      std::make_shared<spdlog::logger>("tombola", std::make_shared<HostSink>(std::move(sink)));
  logger->set_level(levels.at(static_cast<std::size_t>(level)));
  return [logger](LogLevel level, std::string_view message) {
    const actors::CallbackScope scope(actors::CallbackScope::every_owner);
    logger->log(levels.at(static_cast<std::size_t>(level)),
                spdlog::string_view_t(message.data(), message.size()));
  };
}

}  // namespace tombola
