#pragma once

// What a host of the C API owns and passes, chosen by the fuzzer's bytes. A value may be wrong in
// any way that the library can tell, but a pointer always leads to as much memory as is claimed.

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/tombola.h"

namespace tombola::fuzz {

/// Reads the input as a series of choices, and as zeros past its end.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::int32_t below(std::size_t bound) {
    if (rest_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(rest_.front());
    rest_.remove_prefix(1);
    return static_cast<std::int32_t>(byte % bound);
  }

  bool one_in(std::int32_t chances) { return below(chances) == chances - 1; }

  template <class T>
  T among(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }

  /// Nearly always `usual`.
  std::int32_t mostly(std::int32_t usual) {
    return one_in(64) ? among({-1, -2, 0, 1, 65, 129, INT32_MAX, INT32_MIN}) : usual;
  }

  std::string_view text() {
    const std::size_t size = below(128);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

 private:
  std::string_view rest_;
};

/// All that it hands out lives as long as it does, in an allocation of just that size.
class Host {
 public:
  explicit Host(Choices& choices);

  std::int32_t size() const { return size_; }
  std::int32_t processor_copies() const { return processor_copies_; }

  const tombola_vocabulary* vocabulary();
  const tombola_request* request();
  const tombola_processor* processor();
  const tombola_logits* logits(std::size_t rows);
  const tombola_token* tokens(std::size_t count);
  tombola_row row(tombola_sequence sequence, std::size_t index);
  const tombola_model* model();

  /// Sets the `struct_size`. Now and then the struct is null, or that of an older header.
  template <class T>
  T* pass(T value) {
    value.struct_size = sizeof(T);
    if (!choices_.one_in(128)) return keep(std::vector{value});
    if (choices_.one_in(2)) return nullptr;
    value.struct_size = choices_.below(sizeof(T));
    return keep(std::vector{value});
  }

  template <class T>
  T* keep(std::vector<T> values) {
    auto kept = std::make_shared<std::vector<T>>(std::move(values));
    kept_.push_back(kept);
    return kept->data();
  }

 private:
  const char* body();
  std::vector<float> values(std::size_t count);

  Choices& choices_;
  std::int32_t size_;
  std::atomic<std::int32_t> processor_copies_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace tombola::fuzz
