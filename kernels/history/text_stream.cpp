#include "kernels/history/text_stream.hpp"

#include <algorithm>

#include "protocol/utf8.hpp"

namespace tombola::kernels {

TextStream::Piece TextStream::push(std::string_view bytes, bool last, bool may_stop) {
  const std::size_t old_size = held_.size();
  held_ += bytes;
  std::size_t end = std::string::npos;
  const std::string* earliest = nullptr;
  for (const std::string& stop : may_stop ? stops_ : std::span<const std::string>()) {
    // Only a match that ends in the new bytes counts.
    const std::size_t at = held_.find(stop, old_size - std::min(old_size, stop.size() - 1));
    if (at == std::string::npos) continue;
    if (earliest == nullptr ||
        (first_to_end_ ? at + stop.size() < end + earliest->size() : at < end)) {
      end = at;
      earliest = &stop;
    }
  }
  const bool stopped = earliest != nullptr;
  if (stopped && keeps_stop_) end += earliest->size();
  if (!stopped) end = held_.size() - (last ? 0 : bytes_to_hold(held_));
  Piece piece{repaired_utf8(std::string_view(held_).substr(0, end)), earliest};
  held_.erase(0, stopped ? held_.size() : end);
  return piece;
}

std::size_t TextStream::context_bytes() const {
  std::size_t bytes = 3;  // The longest unfinished character.
  for (const std::string& stop : stops_) bytes = std::max(bytes, stop.size() - 1);
  return bytes;
}

void TextStream::restart(std::string_view context) {
  held_ = context.substr(context.size() - bytes_to_hold(context));
}

// Stop strings are UTF-8, so a cut where one may begin never splits a character.
std::size_t TextStream::bytes_to_hold(std::string_view bytes) const {
  std::size_t held = unfinished_utf8_bytes(bytes);
  for (const std::string_view stop : stops_) {
    for (std::size_t count = std::min(stop.size() - 1, bytes.size()); count > held; --count) {
      if (bytes.back() == stop[count - 1] && bytes.ends_with(stop.substr(0, count))) {
        held = count;
        break;
      }
    }
  }
  return held;
}

}  // namespace tombola::kernels
