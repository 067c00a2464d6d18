#include "actors/step/inbox.hpp"

#include <boost/lockfree/queue.hpp>
#include <cassert>

namespace tombola::actors {

struct Inbox::Queue {
  boost::lockfree::queue<Reply> replies{0};
};

Inbox::Inbox(Tracer& tracer) : queue_(std::make_unique<Queue>()), tracer_(tracer) {}
Inbox::~Inbox() = default;

void Inbox::make_room(std::size_t sequences) {
  for (; room_ < sequences; ++room_) queue_->replies.reserve(1);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a reply is never valueless.
void Inbox::send(Reply reply) noexcept {
  {
    Span span(tracer_, {std::holds_alternative<Tokens>(reply) ? "send Tokens" : "send Ready"});
    std::visit([&](auto& each) { each.flow = span.send(); }, reply);
    [[maybe_unused]] const bool had_room = queue_->replies.bounded_push(reply);
    assert(had_room);
  }
  wakeup_.raise();
}

// NOLINTNEXTLINE(bugprone-exception-escape): a reply is never valueless.
std::optional<Reply> Inbox::take() noexcept {
  Reply reply;
  if (!queue_->replies.pop(reply)) return std::nullopt;
  const Span span(tracer_, {std::holds_alternative<Tokens>(reply) ? "Tokens" : "Ready"},
                  std::visit([](const auto& each) { return each.flow; }, reply));
  return reply;
}

}  // namespace tombola::actors
