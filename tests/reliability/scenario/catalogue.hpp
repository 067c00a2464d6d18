#pragma once

#include <cstdint>
#include <vector>

#include "tests/reliability/scenario/random.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing {

/// A request, and what it gives alone, with no threads and no faults.
struct Case {
  bool beams() const { return request.params.beam_width > 1; }

  Request request;  ///< Without its processor.
  bool has_processor = false;
  std::uint64_t prompt_state = 0;
  std::vector<std::vector<Event>> alone;  ///< For each of its sequences.
};

/// A model whose row depends on every token so far, through a hash, and requests of every kind.
class Catalogue {
 public:
  static constexpr Token processor_period = 6;

  /// Small rows are quick, and large ones are worth sharing out.
  static const Catalogue& get(bool large_rows);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const std::vector<float>& logits(std::uint64_t state) const;
  const Case& pick(Random& random, bool long_prompts) const;

 private:
  explicit Catalogue(std::int32_t vocabulary_size);
  void run_alone(Case& each) const;

  Toy toy_;
  Vocabulary vocabulary_;
  std::vector<Case> cases_;
};

/// Whether two events agree in all but their sequence and their place in a row.
bool same_result(const Event& one, const Event& other);

}  // namespace tombola::testing
