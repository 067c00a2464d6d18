#include "protocol/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "protocol/request_checks.hpp"
#include "protocol/utf8.hpp"
#include "tombola/limits.hpp"

namespace tombola::json {
namespace {

/// Builds a document as the library's own parser would, but knows the key that it is under.
class Builder final : public nlohmann::json_sax<Value> {
 public:
  Builder(Value& root, ValueLimit limit) : root_(root), limit_(limit) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Value::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Value::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    Level& level = levels_.back();
    level.key = std::move(key);
    if (level.container->contains(level.key)) refuse(path(), "is given twice");
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    constexpr int number_overflow = 406;
    if (error.id == number_overflow) refuse(path(), "must be finite");
    // The library's message goes on to quote the input, which may be long and not UTF-8.
    std::string_view cause = error.what();
    if (const auto dash = cause.find(" - "); dash != std::string_view::npos) {
      cause.remove_prefix(dash + 3);
    }
    throw Refusal("not JSON at byte " + std::to_string(position) + ", in " + path() + ": " +
                  std::string(cause.substr(0, cause.find("; last read"))));
  }

 private:
  struct Level {
    Value* container;
    std::string key;
  };

  Value& next_slot() {
    if (++values_ > limit_.most) {
      throw Refusal(past_limit("the number of values", limit_.name, limit_.most).message);
    }
    if (levels_.empty()) return root_;
    const Level& level = levels_.back();
    return level.container->is_array() ? level.container->emplace_back()
                                       : (*level.container)[level.key];
  }

  bool add(Value value) {
    next_slot() = std::move(value);
    return true;
  }

  bool open(Value container) {
    if (std::ssize(levels_) >= limits::max_json_depth) {
      throw Refusal(past_limit("nesting", "max_json_depth", limits::max_json_depth).message);
    }
    levels_.push_back({&(next_slot() = std::move(container)), {}});
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  std::string path() const {
    std::string path;
    for (const Level& level : levels_) {
      if (!level.key.empty()) path += (path.empty() ? "" : ".") + level.key;
    }
    return path.empty() ? "the top level" : json::quoted(path);
  }

  Value& root_;
  ValueLimit limit_;
  std::int32_t values_ = 0;
  std::vector<Level> levels_;
};

std::string with_non_finite_quoted(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    std::size_t word = 0;
    for (const std::string_view name : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(name)) word = name.size();
    }
    const std::size_t taken = word != 0 ? word : 1 + (in_string && text.front() == '\\' ? 1 : 0);
    if (text.front() == '"') in_string = !in_string;
    if (word != 0) result += '"';
    result += text.substr(0, taken);
    if (word != 0) result += '"';
    text.remove_prefix(std::min(taken, text.size()));
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Nothing unless `value` is a string, and all of it spells a `Number`.
template <class Number>
std::optional<Number> spelled_number(const Value& value) {
  if (!value.is_string()) return {};
  std::string_view text = trimmed(value.get_ref<const std::string&>());
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return {};
  return number;
}

double whole_number(const Value& value, std::string_view field) {
  const double whole = number(value, field);
  if (!std::isfinite(whole) || whole != std::trunc(whole)) {
    refuse_value(field, "a whole number", value);
  }
  return whole;
}

}  // namespace

void refuse(std::string_view field, std::string_view complaint) {
  throw Refusal(std::string(field) + " " + std::string(complaint));
}

void refuse_value(std::string_view field, std::string_view expected, const Value& value) {
  std::string found = value.is_array() ? "a list" : "an object";
  if (value.is_string()) {
    found = json::quoted(value.get_ref<const std::string&>());
  } else if (value.is_primitive()) {
    found = value.dump();
  }
  refuse(field, "must be " + std::string(expected) + ", not " + found);
}

std::string quoted(std::string_view text) {
  constexpr std::size_t most_bytes = 80;
  const Value start =
      std::string(text.substr(0, most_bytes)) + (text.size() > most_bytes ? "..." : "");
  return printable(start.dump(-1, ' ', false, Value::error_handler_t::replace));
}

Value parse_object(std::string_view text, ValueLimit limit) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Refusal("the text is UTF-16; save it as UTF-8");
  }
  // The library takes a NUL for the end, and would drop what follows.
  if (text.find('\0') != std::string_view::npos) {
    throw Refusal("the text holds a NUL byte; if it is UTF-16, save it as UTF-8");
  }
  std::string standard;
  if (text.find("NaN") != std::string_view::npos ||
      text.find("Infinity") != std::string_view::npos) {
    text = standard = with_non_finite_quoted(text);
  }
  Value root;
  Builder builder(root, limit);
  Value::sax_parse(text.begin(), text.end(), &builder);
  if (!root.is_object()) refuse_value("the top level", "a JSON object", root);
  return root;
}

Value parse_body(std::string_view text) {
  if (text.size() > limits::max_json_bytes) {
    throw Refusal(past_limit("the body", "max_json_bytes", limits::max_json_bytes).message);
  }
  return parse_object(text, {"max_json_values", limits::max_json_values});
}

double number(const Value& value, std::string_view field) {
  if (value.is_number()) return value.get<double>();
  if (const auto spelled = spelled_number<double>(value)) return *spelled;
  const bool has_comma =
      value.is_string() && value.get_ref<const std::string&>().find(',') != std::string::npos;
  refuse_value(field, has_comma ? "a number without commas" : "a number", value);
}

std::int32_t saturated_integer(const Value& value, std::string_view field) {
  using Limits = std::numeric_limits<std::int32_t>;
  return static_cast<std::int32_t>(
      std::clamp<double>(whole_number(value, field), Limits::min(), Limits::max()));
}

Token token(const Value& value, std::string_view field) {
  if (!value.is_number() && !spelled_number<double>(value)) refuse_value(field, "token ids", value);
  const double id = whole_number(value, field);
  if (std::abs(id) > std::numeric_limits<Token>::max()) refuse_value(field, "token ids", value);
  return static_cast<Token>(id);
}

std::optional<std::uint64_t> seed(const Value& value, std::string_view field) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (const auto spelled = spelled_number<std::uint64_t>(value)) return spelled;
  std::optional<std::int64_t> seed =
      value.is_number_integer() ? value.get<std::int64_t>() : spelled_number<std::int64_t>(value);
  if (!seed) {
    // From 2^53 on, a double no longer tells which integer was written.
    const double whole = whole_number(value, field);
    if (std::abs(whole) >= 0x1p53) refuse_value(field, "a 64-bit integer in plain digits", value);
    seed = static_cast<std::int64_t>(whole);
  }
  if (*seed == -1) return {};
  return static_cast<std::uint64_t>(*seed);
}

bool boolean(const Value& value, std::string_view field) {
  if (value.is_boolean()) return value.get<bool>();
  if (value == "true" || value == "True" || value == 1 || value == "1") return true;
  if (value == "false" || value == "False" || value == 0 || value == "0") return false;
  refuse_value(field, "true or false", value);
}

const std::string& string(const Value& value, std::string_view field) {
  if (!value.is_string()) refuse_value(field, "a string", value);
  return value.get_ref<const std::string&>();
}

const Value::array_t& list(const Value& value, std::string_view field) {
  if (!value.is_array()) refuse_value(field, "a list", value);
  return value.get_ref<const Value::array_t&>();
}

std::vector<Token> tokens(const Value& value, std::string_view field) {
  std::vector<Token> ids;
  ids.reserve(list(value, field).size());
  for (const Value& id : list(value, field)) ids.push_back(token(id, field));
  return ids;
}

}  // namespace tombola::json
