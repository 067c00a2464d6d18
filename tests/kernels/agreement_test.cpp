// Every instruction set gives, bit for bit, what the literal reading of query.hpp gives.

#include <deque>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "kernels/cpu/searched_row.hpp"
#include "tests/kernels/drawn.hpp"
#include "tests/kernels/literal_row.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

const Routines& routines_of(Isa isa) {
  return isa == Isa::scalar ? scalar_routines() : *vector_routines(isa);
}

/// The backends are reused, so whatever one row leaves behind meets the next.
void check_agreement(const Case& example, std::size_t misalignment_bytes) {
  static std::deque<CpuBackend> backends(supported_isas().begin(), supported_isas().end());
  INFO(describe(example));
  const Prepared prepared(example, misalignment_bytes);
  const std::vector<std::byte> before = prepared.bytes;
  const Drawn expected = draw_literally(prepared);
  for (std::size_t i = 0; i < backends.size(); ++i) {
    INFO(name(supported_isas()[i]));
    const Drawn drawn = draw(backends[i], prepared);
    REQUIRE(drawn.result.code == expected.result.code);
    REQUIRE(drawn.result.token == expected.result.token);
    REQUIRE(drawn.digest() == expected.digest());
  }
  REQUIRE((prepared.bytes == before));
}

void check_cases(std::uint64_t count, CaseOptions options) {
  options.host_only = true;
  for (std::uint64_t seed = 0; seed < case_count(count); ++seed) {
    CAPTURE(seed);
    const Case example = random_case(seed, options);
    check_agreement(example,
                    seed % 8 == 0 ? seed / 8 % 64 : seed % 17 * size_in_bytes(example.dtype));
  }
}

Query random_query(Random& random, const LiteralRow& row, Key best, std::int32_t size) {
  const Key floor = last_key_at(value_of(best) - 1024);
  const auto some_key = [&] {
    const Token token = random.integer(0, size - 1);
    const Key key = make_key(row.logit(token), token);
    return clamped(random.one_of({key, key + 1, key - 1, last_key_at(value_of(key))}), floor, best);
  };
  Query query{.survivors = {random.chance(0.7) ? best : some_key(),
                            random.chance(0.5) ? floor : some_key()},
              .order = random.one_of(
                  {Order::rank, Order::rank, Order::id, Order::nearest, Order::likeliest}),
              .measure = random.one_of({Measure::count, Measure::weight, Measure::weight,
                                        Measure::entropy, Measure::spread, Measure::reweighted}),
              .centre = value_of(some_key()),
              .inverse_unit = 1024,
              .weigher = Weigher::make(value_of(best), scale_at(random.real(0.2, 3))),
              .reweighting = {0x1p-42F, static_cast<float>(random.real(0, 0.3)),
                              Weigher::make(0, scale_at(1))}};
  if (random.chance(0.2)) {
    const Key key = some_key();
    (random.chance(0.5) ? query.window.first : query.window.last) =
        query.order_key(value_of(key), random.integer(0, size - 1));
  }
  return query;
}

TEST_CASE("tokens that XTC removed, however far above the rest, leave the entropy alone") {
  Random random(1);
  for (const double temperature : {1e-6, 0.01, 0.1}) {
    for (const DrawMethod method : {DrawMethod::cdf, DrawMethod::gumbel}) {
      const Params params{.temperature = temperature,
                          .xtc_probability = 1,
                          .xtc_threshold = 0,
                          .draw = method,
                          .return_entropy = true};
      check_agreement(plain_case(random_logits(random, Shape::confident, 5000), params), 0);
    }
  }
}

}  // namespace

TEST_CASE("instruction sets agree on short rows") { check_cases(1500, {.max_vocabulary = 1100}); }

TEST_CASE("instruction sets agree on rows too long for a shortlist") {
  check_cases(300, {.min_vocabulary = 1100, .max_vocabulary = 12'000});
}

TEST_CASE("instruction sets agree on rows of a model's length") {
  check_cases(12, {.min_vocabulary = 32'000, .max_vocabulary = 150'000});
}

TEST_CASE("instruction sets agree when penalties sink the best tokens") {
  Random random(1);
  for (const std::size_t sunk : {1, 10, 45, 130, 2000}) {
    for (const std::int32_t top_k : {1, 12, 40}) {
      Case example = plain_case(random_logits(random, Shape::unsure, 30'000),
                                {.top_k = top_k, .presence_penalty = 2});
      std::vector<float> sorted = example.logits;
      std::ranges::nth_element(sorted, sorted.end() - static_cast<std::ptrdiff_t>(sunk));
      for (Token token = 0; token < 30'000; ++token) {
        if (example.logits[token] < sorted[sorted.size() - sunk]) continue;
        example.output.insert(example.output.end(), 8, token);
      }
      example.params.frequency_penalty = 2;
      check_agreement(example, 0);
    }
  }
}

TEST_CASE("any question gets the literal answer, in any order") {
  for (std::uint64_t seed = 0; seed < case_count(60); ++seed) {
    const Case example = random_case(seed, {.min_vocabulary = 200, .max_vocabulary = 9000});
    const Prepared prepared(example);
    LiteralRow literal(prepared.row);
    const Key best = literal.open({});
    for (const Isa isa : supported_isas()) {
      INFO(name(isa) << ", seed " << seed << ": " << describe(example));
      Random random(seed);
      SearchedRow row(routines_of(isa));
      row.bind(prepared.row);
      REQUIRE(row.open({random.one_of({0.F, 0.F, 1.5F}), random.one_of({1, 4, 900})}) == best);
      for (int question = 0; question < 8 && best != no_key && best != nan_key; ++question) {
        Query query = random_query(random, literal, best, example.vocabulary.size);
        CAPTURE(question, query.order, query.measure);
        const Totals expected = literal.totals(query);
        const std::uint64_t bits = random.bits() >> random.one_of({0, 0, 6});
        const Goal goal =
            random.one_of({Goal{Goal::Kind::share, bits}, Goal{Goal::Kind::random, bits},
                           Goal{.value = multiply_high(bits, expected.amount) + 1},
                           Goal{.value = larger<std::uint64_t>(expected.amount, 1)},
                           Goal{.value = expected.amount + 1}});
        REQUIRE(row.select(query, goal) == literal.select(query, goal));
        const Totals totals = row.totals(query);
        REQUIRE(std::tie(totals.amount, totals.moment, totals.first, totals.last, totals.count) ==
                std::tie(expected.amount, expected.moment, expected.first, expected.last,
                         expected.count));
        if (random.chance(0.3))
          REQUIRE(row.row_mass(query.weigher) == literal.row_mass(query.weigher));
      }
    }
  }
}

#ifdef __x86_64__
TEST_CASE("instruction sets agree on a thread that flushes subnormals to zero") {
  struct Flushing {
    unsigned saved = _mm_getcsr();
    Flushing() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
    ~Flushing() { _mm_setcsr(saved); }
  };
  const Flushing flushing;
  check_agreement(plain_case(std::vector<float>(9000), {.top_k = 5000, .top_p = 0.7}), 0);
  check_cases(100, {.min_vocabulary = 1100, .max_vocabulary = 6000});
}
#endif

TEST_CASE("every 16-bit value is read alike") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
      const auto stored = static_cast<std::uint16_t>(bits);
      const float value = load_logit(&stored, dtype, 0);
      std::uint16_t again = 0;
      store_logit(&again, dtype, 0, value);
      if (!std::isnan(value) && again != stored) FAIL("no round trip for " << bits);

      std::array<std::uint16_t, block_size> block{};
      block.fill(dtype == DType::f16 ? 0xFC00 : 0xFF80);
      block[bits % block_size] = stored;
      for (const Isa isa : supported_isas().subspan(1)) {
        float maximum = 0;
        const float read = routines_of(isa).scan({block.data(), dtype, 1}, 0, &maximum, nullptr);
        if (std::isnan(value) ? !std::isnan(read) : read != value) FAIL(name(isa) << ": " << bits);
      }
    }
  }
  CHECK(from_f16(0x0001) == 0x1p-24F);
  CHECK(from_f16(0xC500) == -5);
  CHECK(from_f16(0x7BFF) == 65504);
  CHECK(from_f16(0x7C00) == infinity);
  CHECK(std::isnan(from_f16(0xFC01)));
  CHECK(to_f16(1 + 0x1p-11F) == 0x3C00);
  CHECK(to_f16(1 + 0x3p-11F) == 0x3C02);
  CHECK(to_f16(-FLT_MAX) == 0xFBFF);
  CHECK(to_bf16(-FLT_MAX) == 0xFF7F);
}

}  // namespace tombola::testing
