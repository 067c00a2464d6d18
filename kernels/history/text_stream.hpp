#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tombola::kernels {

/// Turns the bytes of tokens into text that is safe to show: valid UTF-8 with no part of a stop
/// string, unless `keeps_stop` asks for it. The stop strings must outlive it.
class TextStream {
 public:
  TextStream(std::span<const std::string> stops, bool keeps_stop, bool first_to_end = false)
      : stops_(stops), keeps_stop_(keeps_stop), first_to_end_(first_to_end) {}

  struct Piece {
    std::string text;
    const std::string* stop = nullptr;  ///< The stop string at which the text ends, if any.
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
  bool keeps_stop_;
  bool first_to_end_;  ///< Of several matches, the first to end counts, not the first to begin.
};

}  // namespace tombola::kernels
