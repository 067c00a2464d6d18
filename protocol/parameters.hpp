#pragma once

// The table of parameters. Parsing, checks, warnings and snapshots all walk it, so a new parameter
// is one field of `Params` and one row in parameters.cpp.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tombola/params.hpp"

namespace tombola {

namespace json {
struct Given;
}

template <class... Type>
using FieldOfAny = std::variant<Type Params::*...>;

/// A field of `Params`. Its type says how it is read, checked and stored. An enumeration also needs
/// its names in enum_names.hpp.
using Field = FieldOfAny<bool, double, std::int32_t, std::optional<std::int32_t>,
                         std::optional<std::uint64_t>, Profile, Dialect, LogprobsMode, DrawMethod,
                         RepetitionAction, std::optional<std::vector<Stage>>,
                         std::vector<TokenBias>, std::vector<Token>,
                         std::optional<std::vector<Token>>, std::vector<std::vector<Token>>,
                         std::vector<std::string>, std::optional<std::vector<std::string>>>;

/// The numbers that a parameter takes, by default with both ends.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  /// The kernels clamp it or keep it as a double, so it need not fit a 32-bit float.
  bool wide = false;
  bool excludes_low = false;
  std::string_view limit;  ///< The name in `limits` of `high`, if it has one.
};

/// Something that a request turns on, and that other parameters only tune.
struct Feature {
  bool (*is_off)(const Params&) = nullptr;
  std::string_view why_off;  ///< Ends the warning "... has no effect: ". Without it, none is given.
  std::optional<Stage> stage{};  ///< The stage or edit that it runs in.
};

struct Parameter {
  /// Its key in a body, and its record in a snapshot. "a.b" is the key b of the body's object a.
  std::string_view name;
  Field field;
  std::array<std::string_view, 6> aliases{};
  Range range{};
  std::optional<Stage> stage{};  ///< The stage or edit that it turns on.
  Feature tunes{};
  /// Set if the field's type alone does not say how to read it.
  void (*read)(const json::Given&, ParsedParams&) = nullptr;

  /// Calls `use` with this field of each of the `params`.
  template <class Use, class... MaybeConstParams>
  decltype(auto) visit(Use&& use, MaybeConstParams&... params) const {
    return std::visit([&](auto member) -> decltype(auto) { return use(params.*member...); }, field);
  }

  bool is_default(const Params& params) const;
  /// Whether it asks for anything. A stage's off value does not, nor a default rounded to f32.
  bool is_set(const Params& params) const;
  /// Whether other parameters leave it without effect, whatever its value.
  bool is_idle(const Params& params) const;
};

/// Compares two fields. Clients keep reals as f32, so two that round to the same one are equal.
struct AlmostEqual {
  bool operator()(const auto& one, const auto& other) const { return one == other; }
  bool operator()(const double& one, const double& other) const;
};

std::span<const Parameter> parameters();

/// Null if no parameter has this name. Aliases do not count.
const Parameter* parameter_named(std::string_view name);

}  // namespace tombola
