#include "cli/generate/generate.hpp"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <map>
#include <utility>

#include "cli/exit_status.hpp"
#include "cli/generate/ordered_texts.hpp"
#include "cli/trace_file.hpp"
#include "tombola/generator.hpp"
#include "tombola/llama_model.hpp"

namespace tombola::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int32_t default_max_tokens = 256;
/// More sequences than this wait for their turn, unless one beam search needs more.
constexpr std::int64_t max_running_sequences = 32;

int refuse(const std::string& message) {
  std::cerr << "tombola: " << message << '\n';
  return exit_wrong_call;
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) std::cerr << "tombola: warning: " << warning << '\n';
}

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// Prints what the prompts of one call generate, and counts it.
class Report {
 public:
  void add_refusal(std::size_t prompt, const Status& status) {
    prompts_.push_back({.number = prompt + 1, .error = status.message});
  }

  void add(std::size_t prompt, const Request& request, const Admission& admission) {
    // The first sequence of a beam search brings all its results, at the end.
    const bool beams = request.params.beam_width > 1;
    for (std::int32_t i = 0; i < request.params.n; ++i) {
      Sequence& sequence = sequences_[admission.sequences[beams ? 0 : i]];
      sequence.prompt = prompts_.size();
      sequence.beams = beams;
      sequence.texts.push_back(texts_.add());
    }
    prompts_.push_back(
        {.number = prompt + 1, .seed = admission.seed, .prompt_tokens = request.prompt.size()});
  }

  void take(const Event& event) {
    if (event.token && !first_token_) first_token_ = Clock::now();
    const auto found = sequences_.find(event.sequence);
    if (found == sequences_.end()) return;
    const Sequence& sequence = found->second;
    Prompt& prompt = prompts_[sequence.prompt];
    if (!sequence.beams) {
      texts_.append(sequence.texts.front(), event.text);
      prompt.count(event.token ? 1 : 0, event.finish);
    }
    for (std::size_t i = 0; i < std::min(event.hypotheses.size(), sequence.texts.size()); ++i) {
      const Hypothesis& hypothesis = event.hypotheses[i];
      texts_.append(sequence.texts[i], hypothesis.text);
      prompt.count(hypothesis.tokens.size(), hypothesis.finish);
    }
    if (event.finish == Finish::none) return;
    if (event.finish == Finish::error) prompt.error = event.status.message;
    for (const std::size_t text : sequence.texts) texts_.finish(text);
  }

  bool finished() const { return texts_.all_finished(); }

  /// Returns the exit status.
  int summarise(Clock::duration loading) const {
    const double elapsed = seconds(Clock::now() - start_);
    std::size_t tokens = 0;
    int status = exit_ok;
    for (const Prompt& prompt : prompts_) {
      tokens += prompt.new_tokens;
      if (prompt.seed) {
        std::cerr << "prompt " << prompt.number << ": seed " << *prompt.seed << ", "
                  << prompt.prompt_tokens << " tokens in, " << prompt.new_tokens << " out"
                  << prompt.endings << '\n';
      }
      if (prompt.error.empty()) continue;
      std::cerr << "tombola: prompt " << prompt.number << " failed: " << prompt.error << '\n';
      status = exit_failed;
    }
    if (!first_token_) return status;
    std::cerr << std::fixed << std::setprecision(2) << "load " << seconds(loading)
              << " s, first token " << seconds(*first_token_ - start_) << " s, total " << elapsed
              << " s, " << std::setprecision(1) << static_cast<double>(tokens) / elapsed
              << " tokens/s\n";
    return status;
  }

 private:
  struct Prompt {
    std::size_t number = 0;
    std::optional<std::uint64_t> seed;
    std::size_t prompt_tokens = 0;
    std::size_t new_tokens = 0;
    std::string endings;
    std::string error;

    void count(std::size_t tokens, Finish finish) {
      new_tokens += tokens;
      if (finish == Finish::stop) endings += ", stop";
      if (finish == Finish::length) endings += ", length";
      if (finish == Finish::repetition) endings += ", repetition";
    }
  };

  struct Sequence {
    std::size_t prompt = 0;
    std::vector<std::size_t> texts;
    bool beams = false;
  };

  Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> first_token_;
  OrderedTexts texts_{std::cout};
  std::vector<Prompt> prompts_;
  std::map<SequenceId, Sequence> sequences_;
};

void submit_prompts(const GenerateOptions& options, const Params& params, const LlamaModel& model,
                    Generator& generator, Report& report) {
  bool warned = false;
  for (std::size_t i = 0; i < options.prompts.size(); ++i) {
    const std::string& text = options.prompts[i];
    Result<std::vector<Token>> tokens =
        options.chat ? model.tokenize_chat(text) : model.tokenize(text);
    if (!tokens.ok()) {
      report.add_refusal(i, tokens.status());
      continue;
    }
    const Request request{.params = params, .prompt = *std::move(tokens)};
    const Result<Admission> admission = generator.submit(request);
    if (!admission.ok()) {
      report.add_refusal(i, admission.status());
      continue;
    }
    if (!std::exchange(warned, true)) warn(admission->warnings);
    report.add(i, request, *admission);
  }
}

}  // namespace

int run_generate(const GenerateOptions& options) {
  const Clock::time_point start = Clock::now();
  if (options.prompts.empty()) return refuse("give at least one prompt");
  Result<ParsedParams> parsed = parse_params(options.params);
  if (!parsed.ok()) return refuse("--params: " + parsed.status().message);
  Params& params = parsed->params;
  if (!params.max_tokens) params.max_tokens = std::max(default_max_tokens, params.min_tokens);
  if (params.logprobs) parsed->warnings.emplace_back("logprobs: this command prints only text");
  if (params.return_entropy || params.return_sampling_mask || !params.logprob_token_ids.empty()) {
    parsed->warnings.emplace_back(
        "return_entropy, return_sampling_mask and logprob_token_ids: this command prints only "
        "text");
  }
  if (params.host_decides_end) return refuse("host_decides_end: nothing would end the text");
  warn(parsed->warnings);
  if (options.model.empty()) {
    return refuse("give a model with --model FILE.gguf, or run './dev generate', which gets one");
  }
  const TraceFile trace(options.trace);
  if (const Status status = trace.check(); !status.ok()) return refuse(status.message);

  const std::int64_t per_prompt = std::max(params.n, params.beam_width);
  const std::int64_t sequences = per_prompt * std::ssize(options.prompts);
  const auto running = static_cast<std::int32_t>(std::min(sequences, max_running_sequences));
  silence_llama_log();
  const auto model = LlamaModel::load({.path = options.model,
                                       .max_sequences = std::max(running, params.beam_width),
                                       .context_tokens = options.context_tokens,
                                       .cache_tokens = options.cache_tokens,
                                       .threads = options.threads});
  if (!model.ok()) return refuse(model.status().message);
  if (const Status status = validate(params, (*model)->vocabulary()); !status.ok()) {
    return refuse("--params: " + status.message);
  }

  const Result<Runtime> runtime =
      Runtime::create({.workers = options.workers, .trace_spans = trace.spans()});
  if (!runtime.ok()) return refuse(runtime.status().message);
  GeneratorOptions generator_options = (*model)->generator_options();
  generator_options.max_sequences = static_cast<std::int32_t>(sequences);
  Result<Generator> generator = Generator::create(*runtime, **model, std::move(generator_options));
  if (!generator.ok()) return refuse(generator.status().message);

  const Clock::duration loading = Clock::now() - start;
  Report report;
  submit_prompts(options, params, **model, *generator, report);
  for (std::vector<Event> events; !report.finished();) {
    generator->receive(events, std::chrono::seconds(1));
    for (const Event& event : events) report.take(event);
    if (!std::cout) {
      std::cerr << "tombola: cannot write to standard output\n";
      return exit_failed;
    }
  }
  const int exit_status = report.summarise(loading);
  if (const Status status = trace.write(*runtime); !status.ok()) {
    std::cerr << "tombola: " << status.message << '\n';
    return exit_failed;
  }
  return exit_status;
}

}  // namespace tombola::cli
