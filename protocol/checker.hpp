#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "protocol/parameters.hpp"
#include "protocol/request_checks.hpp"

namespace tombola {

/// Runs checks one after another and keeps the first refusal, which begins with the field's name.
class Checker {
 public:
  Status status() && { return std::move(status_); }

  void require(bool holds, std::string_view field, std::string_view complaint);
  void range(std::string_view field, double value, const Range& range);
  void ids(std::string_view field, std::span<const Token> tokens, std::int32_t vocabulary_size);

  template <class Amount>
  void limit(std::string_view field, Amount amount, std::string_view name, std::int64_t most) {
    if (status_.ok() && std::cmp_greater(amount, most)) status_ = past_limit(field, name, most);
  }

 private:
  Status status_;
};

}  // namespace tombola
