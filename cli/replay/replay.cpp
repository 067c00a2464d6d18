#include "cli/replay/replay.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <tuple>

#include "cli/exit_status.hpp"
#include "cli/replay/batch.hpp"
#include "tombola/limits.hpp"
#include "tombola/sampler.hpp"

namespace tombola::cli {
namespace {

// Lines are read until one of these is reached, then run and answered, so that memory does not grow
// with the file.
constexpr std::size_t chunk_sequences = 256;
constexpr std::size_t chunk_bytes = std::size_t{128} << 20;

bool is_blank(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text.find_first_not_of(" \t") == std::string_view::npos;
}

/// The next line that is not blank, cut one byte past the limit. False at the end of the input.
bool next_line(std::streambuf& input, std::string& text) {
  constexpr int end = std::streambuf::traits_type::eof();
  for (int byte = 0; byte != end;) {
    text.clear();
    while ((byte = input.sbumpc()) != end && byte != '\n' && byte != '\r') {
      if (text.size() <= limits::max_replay_line_bytes) text += static_cast<char>(byte);
    }
    if (text.size() > limits::max_replay_line_bytes || !is_blank(text)) return true;
  }
  return false;
}

/// Returns whether the input may hold more.
bool read_chunk(std::streambuf& input, std::vector<Line>& lines) {
  std::size_t sequences = 0;
  std::size_t bytes = 0;
  for (std::string text; sequences < chunk_sequences && bytes < chunk_bytes;) {
    if (!next_line(input, text)) return false;
    const Line& line = lines.emplace_back(read_line(text));
    const Params& params = line.request.params;
    const std::size_t step_bytes =
        sizeof(Token) + longest_text(line.vocabulary) + (params.logprobs ? sizeof(Logprobs) : 0) +
        most_logprobs(params, line.vocabulary.size) * sizeof(TokenLogprob) +
        (params.return_sampling_mask ? line.vocabulary.size * sizeof(Token) : 0);
    sequences += params.n;
    bytes += text.size() + step_bytes * std::max(line.steps, 0) * params.n;
  }
  return true;
}

void run_chunk(const Runtime& runtime, Memory memory, std::vector<Line>& lines) {
  const auto shape_of = [](const Line& line) {
    const Vocabulary& vocabulary = line.vocabulary;
    return std::tie(line.dtype, vocabulary.size, vocabulary.end_tokens, vocabulary.text);
  };
  std::map<decltype(shape_of(lines.front())), std::vector<Line*>> batches;
  for (Line& line : lines) {
    if (line.status.ok()) batches[shape_of(line)].push_back(&line);
  }
  for (const auto& [shape, batch] : batches) run_batch(runtime, memory, batch);
}

int complain(std::string_view message, int status) {
  std::cerr << "tombola replay: " << message << '\n';
  return status;
}

}  // namespace

Result<std::int64_t> replay(std::istream& input, std::ostream& output,
                            const ReplayOptions& options) {
  const Result<Runtime> runtime = Runtime::create(options.runtime);
  if (!runtime.ok()) return runtime.status();
  if (options.memory == Memory::device) {
    const Result<Sampler> trial = Sampler::create(
        *runtime, {.vocabulary = {.size = 1}, .max_sequences = 1, .cuda_device = 0});
    if (!trial.ok()) {
      return Status{trial.status().code, "--device cuda: " + trial.status().message};
    }
  }
  std::int64_t failed = 0;
  for (bool more = true; more && output;) {
    std::vector<Line> lines;
    more = read_chunk(*input.rdbuf(), lines);
    run_chunk(*runtime, options.memory, lines);
    for (const Line& line : lines) {
      output << write_line(line) << '\n';
      if (!line.status.ok()) ++failed;
    }
    output.flush();
  }
  return failed;
}

int run_replay(const std::string& path, const ReplayOptions& options) {
  std::ifstream file;
  if (path != "-") {
    file.open(path, std::ios::binary);
    file.peek();  // A folder opens, and fails only here.
    if (file.fail()) {
      return complain("cannot read " + path + ": " + std::strerror(errno), exit_wrong_call);
    }
  }
  const Result<std::int64_t> failed = replay(path == "-" ? std::cin : file, std::cout, options);
  if (!failed.ok()) return complain(failed.status().message, exit_wrong_call);
  if (!std::cout) return complain("cannot write the results", exit_failed);
  return *failed == 0 ? exit_ok : exit_failed;
}

}  // namespace tombola::cli
