#include "bench/rows.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <string_view>

#include "bench/suite.hpp"
#include "tombola/limits.hpp"

namespace tombola::bench {
namespace {

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::int32_t real_vocabulary() {
  const std::string_view text = environment("TOMBOLA_REAL_VOCAB");
  std::int32_t size = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
  require(end == text.data() + text.size() && size > 0 && size <= limits::max_vocabulary,
          "TOMBOLA_REAL_VOCAB must be the length of a row of TOMBOLA_REAL_LOGITS");
  return size;
}

/// Takes rows from all over the file, since neighbouring positions of a text are alike.
void read_real_rows(std::span<float> rows, std::size_t vocabulary) {
  const std::filesystem::path path = environment("TOMBOLA_REAL_LOGITS");
  std::ifstream file(path, std::ios::binary);
  require(file.good(), "TOMBOLA_REAL_LOGITS: cannot read " + path.string());
  const std::size_t row_bytes = vocabulary * sizeof(float);
  const std::size_t file_bytes = std::filesystem::file_size(path);
  require(file_bytes >= row_bytes && file_bytes % row_bytes == 0,
          "TOMBOLA_REAL_LOGITS does not hold whole rows of TOMBOLA_REAL_VOCAB floats");
  const std::size_t wanted = rows.size() / vocabulary;
  for (std::size_t row = 0; row < wanted; ++row) {
    file.seekg(static_cast<std::streamoff>(row * (file_bytes / row_bytes) / wanted * row_bytes));
    file.read(reinterpret_cast<char*>(&rows[row * vocabulary]),
              static_cast<std::streamsize>(row_bytes));
  }
  require(file.good(), "TOMBOLA_REAL_LOGITS: cannot read " + path.string());
}

void fill_row(Shape shape, std::span<float> row, std::mt19937_64& random) {
  if (shape == Shape::equal) {
    std::fill(row.begin(), row.end(), 1.0F);
    return;
  }
  if (shape == Shape::flat) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (float& logit : row) logit = uniform(random);
    return;
  }
  const float slope = shape == Shape::confident ? 1.8F : 1.1F;
  std::normal_distribution<float> noise(0, 0.3F);
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = 20 - slope * std::log(static_cast<float>(i + 1)) + noise(random);
  }
  if (shape == Shape::sorted) {
    std::sort(row.begin(), row.end());
  } else {
    std::shuffle(row.begin(), row.end(), random);
  }
}

std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

/// Scaling by 2^-112 lines a float's exponent up with a half's, subnormals included.
std::uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(std::fabs(value) * 0x1p-112F);
  const std::uint32_t size = std::min((bits + 0xFFFU + ((bits >> 13U) & 1U)) >> 13U, 0x7C00U);
  return static_cast<std::uint16_t>(size | (std::signbit(value) ? 0x8000U : 0U));
}

float from_f16(std::uint32_t half) {
  const std::uint32_t bits = half & 0x7FFFU;
  const float size = bits == 0x7C00U ? INFINITY : std::bit_cast<float>(bits << 13U) * 0x1p112F;
  return (half & 0x8000U) != 0 ? -size : size;
}

}  // namespace

std::string name(Shape shape) {
  switch (shape) {
    case Shape::confident: return "confident";
    case Shape::unsure: return "unsure";
    case Shape::flat: return "flat";
    case Shape::equal: return "equal";
    case Shape::sorted: return "sorted";
    case Shape::real: return "real";
  }
  return {};
}

std::string name(DType dtype) {
  if (dtype == DType::f32) return "f32";
  return dtype == DType::f16 ? "f16" : "bf16";
}

std::vector<RowKind> targeted_kinds() { return {{Shape::confident}, {Shape::unsure}}; }

std::vector<RowKind> untargeted_kinds() {
  std::vector<RowKind> kinds = {{Shape::flat},
                                {Shape::equal},
                                {Shape::sorted},
                                {Shape::confident, 32'000},
                                {Shape::confident, 262'144}};
  if (!environment("TOMBOLA_REAL_LOGITS").empty()) {
    kinds.push_back({Shape::real, real_vocabulary()});
  }
  return kinds;
}

std::vector<float> make_rows(RowKind kind, std::int32_t count, std::uint64_t seed) {
  const auto vocabulary = static_cast<std::size_t>(kind.vocabulary);
  std::vector<float> rows(vocabulary * static_cast<std::size_t>(count));
  if (kind.shape == Shape::real) {
    read_real_rows(rows, vocabulary);
    return rows;
  }
  std::mt19937_64 random(seed);
  for (std::size_t start = 0; start < rows.size(); start += vocabulary) {
    fill_row(kind.shape, std::span(rows).subspan(start, vocabulary), random);
  }
  return rows;
}

std::vector<std::byte> narrow(std::span<const float> values, DType dtype) {
  const auto bytes = std::as_bytes(values);
  if (dtype == DType::f32) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> narrowed(values.size() * 2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint16_t half = dtype == DType::bf16 ? to_bf16(values[i]) : to_f16(values[i]);
    std::memcpy(&narrowed[2 * i], &half, sizeof half);
  }
  return narrowed;
}

std::vector<float> widen(std::span<const std::byte> values, DType dtype) {
  std::vector<float> wide(values.size() / size_in_bytes(dtype));
  if (dtype == DType::f32) {
    std::memcpy(wide.data(), values.data(), wide.size() * sizeof(float));
    return wide;
  }
  for (std::size_t i = 0; i < wide.size(); ++i) {
    std::uint16_t half = 0;
    std::memcpy(&half, &values[2 * i], sizeof half);
    const std::uint32_t bits = half;
    wide[i] = dtype == DType::bf16 ? std::bit_cast<float>(bits << 16U) : from_f16(bits);
  }
  return wide;
}

}  // namespace tombola::bench
