#pragma once

// How each type of value is spelt in a snapshot. Nothing depends on the machine or on a layout.

#include <bit>
#include <string>
#include <string_view>
#include <type_traits>

#include "kernels/sequence/snapshot.hpp"
#include "protocol/enum_names.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels::wire {

[[noreturn]] inline void refuse(const std::string& complaint) {
  throw Failure(invalid("snapshot: " + complaint));
}

template <class T>
concept Number = std::is_arithmetic_v<T> &&(sizeof(T) == 4 || sizeof(T) == 8);

template <Number T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

class Writer {
 public:
  std::vector<std::byte> bytes;

  template <Number T>
  void put(T value) {
    bytes.resize(bytes.size() + sizeof value);
    put_at(bytes.size() - sizeof value, value);
  }

  template <Number T>
  void put_at(std::size_t offset, T value) {
    const auto bits = std::bit_cast<BitsOf<T>>(value);
    std::byte* const out = bytes.data() + offset;
    for (std::size_t i = 0; i < sizeof bits; ++i) out[i] = static_cast<std::byte>(bits >> (8 * i));
  }

  void put(bool value) { bytes.push_back(static_cast<std::byte>(value)); }
  /// By name, so that the enumerations are free to change.
  void put(NamedEnum auto value) { put(spelling(value)); }
  void put(const TokenBias& entry) { put_all(entry.token, entry.bias); }
  void put(const Steering& steering) { put_all(steering.mirostat_mu, steering.adaptive_mean); }
  void put(const Progress::Drawn& drawn) { put_all(drawn.token, drawn.steering); }

  void put(std::string_view text) {
    put(static_cast<std::uint32_t>(text.size()));
    for (const char letter : text) bytes.push_back(static_cast<std::byte>(letter));
  }

  template <class T>
  void put(const std::vector<T>& list) {
    put(static_cast<std::uint32_t>(list.size()));
    for (const T& item : list) put(item);
  }

  void put_all(const auto&... values) { (put(values), ...); }
};

/// Throws a `Failure` that names `what` if the bytes do not hold the value.
class Reader {
 public:
  Reader(std::span<const std::byte> bytes, std::string_view what) : rest_(bytes), what_(what) {}

  bool done() const { return rest_.empty(); }
  void require(bool holds) const {
    if (!holds) refuse("damaged: " + std::string(what_) + " is malformed");
  }

  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }

  /// A size, and that many bytes, which stay where they are.
  std::span<const std::byte> block() { return take(read<std::uint32_t>()); }
  std::string_view text() {
    const std::span<const std::byte> bytes = block();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  template <Number T>
  void get(T& value) {
    const std::span<const std::byte> in = take(sizeof value);
    BitsOf<T> bits = 0;
    for (std::size_t i = 0; i < sizeof bits; ++i) bits |= static_cast<BitsOf<T>>(in[i]) << (8 * i);
    value = std::bit_cast<T>(bits);
  }

  void get(bool& value) {
    const std::byte byte = take(1).front();
    require(byte <= std::byte{1});
    value = byte == std::byte{1};
  }

  template <NamedEnum T>
  void get(T& value) {
    const std::optional<T> named = enumerator_named<T>(text());
    if (!named) refuse("made by a newer release: " + std::string(what_) + " has an unknown value");
    value = *named;
  }

  void get(std::string& value) { value = text(); }
  void get(TokenBias& entry) { get_all(entry.token, entry.bias); }
  void get(Steering& steering) { get_all(steering.mirostat_mu, steering.adaptive_mean); }
  void get(Progress::Drawn& drawn) { get_all(drawn.token, drawn.steering); }

  template <class T>
  void get(std::optional<T>& value) {
    get(value.emplace(T{}));
  }

  template <class T>
  void get(std::vector<T>& list) {
    // A count is believed only if its items could be there. Lists and strings are far larger in
    // memory than their least size here, so they have a limit as well.
    const auto count = read<std::uint32_t>();
    constexpr std::size_t least_item_bytes = 4;
    require(count <= rest_.size() / least_item_bytes);
    if (!std::is_trivially_copyable_v<T> && count > limits::max_phrases) {
      refuse(past_limit(what_, "max_phrases", limits::max_phrases).message);
    }
    list.resize(count);
    for (T& item : list) get(item);
  }

 private:
  void get_all(auto&... values) { (get(values), ...); }

  std::span<const std::byte> take(std::size_t count) {
    require(count <= rest_.size());
    const std::span<const std::byte> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const std::byte> rest_;
  std::string_view what_;
};

}  // namespace tombola::kernels::wire
