#pragma once

// Seeded random rows and requests, for tests that compare two ways to sample.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/history/history.hpp"

namespace tombola::testing {

/// Gives the same numbers on every platform, which the standard's distributions do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends are included.
  std::int32_t integer(std::int32_t low, std::int32_t high);
  double real(double low, double high);
  bool chance(double probability) { return real(0, 1) < probability; }

  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[bits() % values.size()];
  }

 private:
  std::mt19937_64 engine_;
};

enum class Shape : std::uint8_t {
  confident,
  unsure,
  flat,
  equal,
  rising,
  falling,
  tied,     ///< A few values, both zeros among them.
  holes,    ///< Many tokens at negative infinity or at -1e9.
  wide,     ///< Spread over more than the distance that bans a token.
  extreme,  ///< Infinities, the largest floats and subnormals. It is the last shape.
};

std::vector<float> random_logits(Random& random, Shape shape, std::int32_t size);

/// A row, a request and a history. The parameters are valid.
struct Case {
  Vocabulary vocabulary;
  Shape shape = Shape::confident;
  DType dtype = DType::f32;
  std::vector<float> logits;       ///< As `dtype` holds them.
  std::vector<std::int32_t> mask;  ///< May be empty.
  Params params;
  std::vector<Token> prompt;
  std::vector<Token> output;
  std::optional<Steering> steering;  ///< Otherwise, that of a new sequence.
  kernels::Task task = kernels::Task::draw;
  Token token = 0;
  std::vector<float> draft;  ///< May be empty.
};

struct CaseOptions {
  std::int32_t min_vocabulary = 1;
  std::int32_t max_vocabulary = 20'000;  ///< The size is drawn evenly on a log scale.
  std::optional<DType> dtype;
  /// Extreme rows, NaNs and absurd temperatures: back ends must agree on them, but float64 differs.
  bool extremes = true;
  bool other_tasks = true;  ///< Verifying and scoring, besides drawing.
  bool host_only = false;   ///< More logprobs than the GPU's kernel ranks, too.
};

Case random_case(std::uint64_t seed, const CaseOptions& options = {});

/// A case with nothing but these, in f32.
Case plain_case(std::vector<float> logits, Params params = {});

/// For a failure's message.
std::string describe(const Case& example);

/// What the kernels need for a case. It borrows the case's mask and draft.
class Prepared {
 public:
  /// The row starts `misalignment_bytes` into its allocation and ends where that does.
  explicit Prepared(const Case& example, std::size_t misalignment_bytes = 0);
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;

  std::vector<std::byte> bytes;
  kernels::History history;
  kernels::CpuRow row;
  kernels::DrawInput input;
};

}  // namespace tombola::testing
