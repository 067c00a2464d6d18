#include "cli/replay/line.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>

#include "kernels/stages/half.hpp"
#include "kernels/stages/program.hpp"
#include "protocol/reading.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola::cli {
namespace {

using json::Value;

/// Null if the key is absent or null.
const Value* find(const Value& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

void check_limit(std::string_view field, std::int64_t amount, std::string_view name,
                 std::int32_t limit) {
  if (amount > limit) throw json::Refusal(past_limit(field, name, limit).message);
}

DType read_dtype(const Value& value) {
  if (value == "f32") return DType::f32;
  if (value == "f16") return DType::f16;
  if (value == "bf16") return DType::bf16;
  json::refuse_value("dtype", "f32, f16 or bf16", value);
}

/// What the type cannot hold becomes infinite, as it does in a host's row.
float as_float(double logit, DType dtype) {
  double overflow = 0x1.FFFFFFp127;
  if (dtype != DType::f32) overflow = dtype == DType::f16 ? 65520 : 0x1.FFp127;
  if (std::abs(logit) < overflow) return kernels::narrowed(logit);
  return static_cast<float>(logit * std::numeric_limits<double>::infinity());
}

void read_logits(const Value& logits, Line& line) {
  const auto& items = json::list(logits, "logits");
  const bool is_one_row = items.empty() || !items.front().is_array();
  const auto rows = is_one_row ? std::span(&logits, 1) : std::span(items);
  const std::size_t size = rows.front().size();
  if (size == 0) json::refuse("logits", "has an empty row");
  check_limit("logits", static_cast<std::int64_t>(size), "max_vocabulary", limits::max_vocabulary);
  for (const Value& row : rows) {
    if (json::list(row, "logits").size() != size) json::refuse("logits", "has rows of two lengths");
  }
  line.vocabulary.size = static_cast<std::int32_t>(size);
  line.logits.resize(rows.size() * line.row_bytes());
  std::ptrdiff_t index = 0;
  for (const Value& row : rows) {
    for (const Value& item : json::list(row, "logits")) {
      const float logit = as_float(json::number(item, "logits"), line.dtype);
      kernels::store_logit(line.logits.data(), line.dtype, index++, logit);
    }
  }
}

/// Mirostat and adaptive-p learn from the logits behind `output`, which a line does not have.
void restart_steering(Line& line) {
  const kernels::Program program =
      kernels::compile_program(line.request.params, line.vocabulary.size);
  if (line.request.output.empty() || !program.has_steering()) return;
  line.request.steering = program.initial_steering();
  line.warnings.emplace_back("mirostat and adaptive-p start afresh after output");
}

void read_vocabulary(const Value& object, Vocabulary& vocabulary) {
  // Any other `text` is a note of the user's, like any unknown key.
  if (const Value* text = find(object, "text"); text != nullptr && text->is_array()) {
    if (std::ssize(*text) != vocabulary.size) json::refuse("text", "needs a string for each logit");
    for (const Value& entry : *text) vocabulary.text.push_back(json::string(entry, "text"));
  }
  if (const Value* ids = find(object, "end_tokens")) {
    vocabulary.end_tokens = json::tokens(*ids, "end_tokens");
  }
  if (Status status = validate(vocabulary); !status.ok()) throw json::Refusal(status.message);
}

void read_fields(const Value& object, Line& line) {
  Request& request = line.request;
  if (const Value* ids = find(object, "prompt")) request.prompt = json::tokens(*ids, "prompt");
  if (const Value* params = find(object, "params")) {
    if (!params->is_object()) json::refuse_value("params", "an object", *params);
    ParsedParams parsed = json::params(*params, Value::object(), {}, request.prompt.size());
    request.params = std::move(parsed.params);
    line.warnings = std::move(parsed.warnings);
    line.unsupported = std::move(parsed.unsupported);
  }
  if (request.params.beam_width > 1) {
    json::refuse("beam_width", "cannot be replayed: each beam would need logits of its own");
  }
  if (const Value* dtype = find(object, "dtype")) line.dtype = read_dtype(*dtype);
  const Value* logits = find(object, "logits");
  if (logits == nullptr) json::refuse("logits", "is missing");
  read_logits(*logits, line);
  read_vocabulary(object, line.vocabulary);
  if (const Value* ids = find(object, "output")) request.output = json::tokens(*ids, "output");
  restart_steering(line);
  if (const Value* sample = find(object, "sample")) {
    request.sample = json::saturated_integer(*sample, "sample");
    if (request.sample != json::number(*sample, "sample")) {
      json::refuse_value("sample", "from 0 to 2^31 - 1", *sample);
    }
  }
  if (const Value* steps = find(object, "steps")) {
    line.steps = json::saturated_integer(*steps, "steps");
    if (line.steps < 1) json::refuse_value("steps", "at least 1", *steps);
  }
  const std::int64_t draws = std::int64_t{line.steps} * request.params.n;
  const std::string field = request.params.n == 1 ? "steps" : "steps times n";
  check_limit(field, draws, "max_replay_steps", limits::max_replay_steps);
  check_limit(field + " times the longest text",
              draws * static_cast<std::int64_t>(longest_text(line.vocabulary)),
              "max_replay_line_bytes", limits::max_replay_line_bytes);
  check_limit(field + " times logprobs",
              draws * most_logprobs(request.params, line.vocabulary.size), "max_replay_values",
              limits::max_replay_values);
  if (request.params.return_sampling_mask) {
    check_limit(field + " times the vocabulary, for return_sampling_mask,",
                draws * line.vocabulary.size, "max_replay_values", limits::max_replay_values);
  }
}

// The answer is put together here, not by the JSON library, which would print a float with the
// seventeen digits of a double.

std::string spell(const std::string& text) {
  return Value(text).dump(-1, ' ', false, Value::error_handler_t::replace);
}

std::string spell(std::int32_t number) { return std::to_string(number); }

std::string spell(std::monostate /*nothing*/) { return "null"; }

/// JSON has no infinity, which is the logprob of a banned token.
std::string spell(float number) {
  if (std::isinf(number)) return "null";
  std::array<char, 32> digits{};
  const auto written = std::to_chars(digits.data(), digits.data() + digits.size(), number);
  const std::string text(digits.data(), written.ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string spell(Token token, float number) {
  return std::string("[").append(spell(token)) + ", " + spell(number) + "]";
}

std::string spell(const TokenProbability& entry) { return spell(entry.token, entry.probability); }
std::string spell(const TokenLogprob& entry) { return spell(entry.token, entry.logprob); }
std::string spell(const Logprobs& logprobs);
std::string spell(const Sample& sample);

template <class T>
std::string spell(const std::vector<T>& items) {
  std::string text = "[";
  for (const T& item : items) {
    if (text.size() > 1) text += ", ";
    text += spell(item);
  }
  return text + "]";
}

std::string spell(const Logprobs& logprobs) {
  return R"({"logprob": )" + spell(logprobs.logprob) + R"(, "rank": )" + spell(logprobs.rank) +
         R"(, "top": )" + spell(logprobs.top) + "}";
}

/// Nothing for an empty list.
template <class T>
std::string list_under(const char* key, const std::vector<T>& items) {
  return items.empty() ? "" : std::string(", \"").append(key) + "\": " + spell(items);
}

std::string stop_reason_of(const Sample& sample) {
  if (sample.finish != Finish::stop) return "";
  return R"(, "stop_reason": )" +
         std::visit([](const auto& reason) { return spell(reason); }, sample.stop_reason);
}

/// All of a sample but its `logprobs`.
std::string fields_of(const Sample& sample) {
  const char* finish = "null";
  if (sample.finish == Finish::stop) finish = R"("stop")";
  if (sample.finish == Finish::length) finish = R"("length")";
  if (sample.finish == Finish::repetition) finish = R"("repetition")";
  return R"("tokens": )" + spell(sample.tokens) + R"(, "finish": )" + finish +
         (sample.text ? R"(, "text": )" + spell(*sample.text) : "") + stop_reason_of(sample) +
         list_under("entropy", sample.entropy) + list_under("sampling_mask", sample.sampling_mask) +
         list_under("token_logprobs", sample.token_logprobs);
}

std::string spell(const Sample& sample) {
  return std::string("{").append(fields_of(sample)) + list_under("logprobs", sample.logprobs) + "}";
}

}  // namespace

std::int64_t most_logprobs(const Params& params, std::int32_t vocabulary_size) {
  const std::int32_t top = params.logprobs.value_or(0);
  return (top < 0 ? vocabulary_size : std::min(top, vocabulary_size)) +
         std::ssize(params.logprob_token_ids);
}

std::size_t longest_text(const Vocabulary& vocabulary) {
  std::size_t longest = 0;
  for (const std::string& text : vocabulary.text) longest = std::max(longest, text.size());
  return longest;
}

Line read_line(std::string_view text) {
  Line line;
  try {
    check_limit("the line", std::ssize(text), "max_replay_line_bytes",
                limits::max_replay_line_bytes);
    read_fields(json::parse_object(text, {"max_replay_values", limits::max_replay_values}), line);
  } catch (const json::Refusal& refusal) {
    line.status = refusal.status();
  }
  return line;
}

std::string write_line(const Line& line) {
  std::string text = R"({"status": )" + spell(std::string(name(line.status.code)));
  if (!line.status.ok()) text += R"(, "error": )" + spell(line.status.message);
  if (line.seed) {
    const Sample& first = line.samples.front();
    text += R"(, "seed": )" + std::to_string(*line.seed) + ", " + fields_of(first);
    text += R"(, "distribution": )" + spell(line.distribution);
    if (line.request.params.logprobs) text += R"(, "logprobs": )" + spell(first.logprobs);
    if (line.samples.size() > 1) text += R"(, "samples": )" + spell(line.samples);
  }
  return text + R"(, "warnings": )" + spell(line.warnings) + R"(, "unsupported": )" +
         spell(line.unsupported) + "}";
}

}  // namespace tombola::cli
