#pragma once

// docs/snapshots.md gives the format. Every later release must read what this one writes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tombola/request.hpp"

namespace tombola::kernels {

/// What must be the same in two vocabularies for a sequence to go on unchanged.
struct VocabularyPrint {
  std::int32_t size = 0;
  std::vector<Token> end_tokens;  ///< Ascending, each once.
  std::optional<std::uint32_t> text_crc;
};

/// Reads all of the vocabulary's text.
VocabularyPrint print_of(const Vocabulary& vocabulary);

/// The state of a sequence for which a `Request` has no place.
struct Progress {
  /// A draw that has not been committed, and the steering that would follow from it.
  struct Drawn {
    Token token = 0;
    Steering steering;
  };

  std::vector<Steering> earlier_steering;  ///< Before each of the latest commits.
  std::optional<Drawn> drawn;
  bool end_reported = false;
};

struct Snapshot {
  VocabularyPrint vocabulary;
  Request request;  ///< With its seed, and without its processor.
  bool has_processor = false;
  Progress progress;
};

std::vector<std::byte> encode(const Snapshot& snapshot);

/// Takes any bytes, and allocates in proportion to their number. What the snapshot says is left to
/// `check_snapshot`, and its request to `make_admission`.
Result<Snapshot> decode(std::span<const std::byte> bytes);

/// Whether it describes one sequence, which can go on with this vocabulary and its `processor`.
Status check_snapshot(const Snapshot& snapshot, const VocabularyPrint& vocabulary);

}  // namespace tombola::kernels
