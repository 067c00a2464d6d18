#pragma once

#include <array>
#include <atomic>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "tests/reliability/scenario/callbacks.hpp"
#include "tests/reliability/scenario/catalogue.hpp"
#include "tombola/model.hpp"

namespace tombola::testing {

struct ModelTraits {
  std::int32_t fault_odds = 0;  ///< One call or row in so many goes wrong. 0 is none.
  std::int64_t kv_tokens = std::numeric_limits<std::int64_t>::max();
  std::chrono::nanoseconds longest_pass{0};
  bool on_device = false;
  bool runs_ahead = false;
  bool keeps_previous_logits = false;
};

/// The catalogue's model. It holds a generator to every rule of `Model`, spoils and frees its rows
/// as early as it may, and remembers whom each of its faults has touched.
class FaultyModel final : public Model {
 public:
  FaultyModel(const Catalogue& catalogue, Callbacks& callbacks, ModelTraits traits, Random random)
      : catalogue_(catalogue), callbacks_(callbacks), traits_(traits), random_(random) {}

  Result<Logits> forward(const Batch& batch) override;
  void release(SequenceId sequence) override;
  bool reserve(SequenceId sequence, std::int32_t length) override;
  Status fork(SequenceId from, SequenceId to) override;
  Token* device_tokens(std::int32_t count) override;
  bool keeps_previous_logits() const override { return traits_.keeps_previous_logits; }

  /// These are safe on any thread. A beam search goes by the id of its first sequence.
  bool explains(SequenceId sequence, bool is_search, Code code) const;
  std::int32_t live_caches() const { return live_caches_; }
  std::int64_t passes() const { return passes_; }

 private:
  struct Cache {
    SequenceId root{};  ///< The cache that it descends from by forks.
    std::uint64_t state = 0;
    std::int32_t length = 0;
    std::int32_t reserved = 0;
  };

  Cache& held(SequenceId sequence);
  void add(SequenceId sequence, const Cache& cache);
  void feed(const Chunk& chunk, std::vector<std::vector<float>>& rows);
  void blame(SequenceId sequence, Code code);

  const Catalogue& catalogue_;
  Callbacks& callbacks_;
  ModelTraits traits_;
  Random random_;
  bool in_use_ = false;

  std::map<SequenceId, Cache> caches_;
  std::set<SequenceId> released_;
  std::int64_t reserved_ = 0;
  std::array<std::vector<std::vector<float>>, 2> rows_;
  std::vector<const void*> pointers_;
  std::vector<Token> device_tokens_;
  std::atomic<std::int32_t> live_caches_ = 0;
  std::atomic<std::int64_t> passes_ = 0;

  mutable std::mutex blame_mutex_;
  std::set<std::pair<SequenceId, Code>> blamed_;
  std::set<std::pair<SequenceId, Code>> blamed_roots_;
};

}  // namespace tombola::testing
