#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tombola::kernels {

/// Turns the bytes of tokens into text that is safe to show: valid UTF-8 with no part of a stop
/// string. The stop strings must outlive it.
class TextStream {
 public:
  explicit TextStream(std::span<const std::string> stops) : stops_(stops) {}

  struct Piece {
    std::string text;
    bool stopped = false;  ///< `text` is all that came before a stop string.
  };

  /// With `last`, nothing is held back. Without `may_stop`, a stop string that ends in these bytes
  /// is ordinary text.
  Piece push(std::string_view bytes, bool last, bool may_stop = true);

  /// The stream's state follows from this many of its latest bytes.
  std::size_t context_bytes() const;

  /// Goes on as if the bytes so far ended in `context`.
  void restart(std::string_view context);

  std::size_t memory_bytes() const { return held_.capacity(); }

 private:
  std::size_t bytes_to_hold(std::string_view bytes) const;

  std::span<const std::string> stops_;
  std::string held_;
};

}  // namespace tombola::kernels
