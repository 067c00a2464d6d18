#include "cli/replay/batch.hpp"

#include <algorithm>
#include <exception>
#include <numeric>

#include "cli/replay/buffer.hpp"
#include "kernels/stages/half.hpp"
#include "tombola/sampler.hpp"

namespace tombola::cli {
namespace {

/// A line whose request was accepted.
struct Job {
  Line* line = nullptr;
  std::vector<SequenceId> sequences;
  std::size_t logits_offset = 0;
  std::vector<float> edited;  ///< Its first row, which ranks the distribution.
};

class Batch {
 public:
  Batch(Sampler sampler, Memory memory, std::span<Line* const> lines)
      : memory_(memory),
        dtype_(lines.front()->dtype),
        vocabulary_size_(lines.front()->vocabulary.size),
        logits_(memory, std::accumulate(lines.begin(), lines.end(), std::size_t{0},
                                        [](std::size_t sum, const Line* line) {
                                          return sum + line->logits.size();
                                        })),
        probabilities_(memory, lines.size() * vocabulary_size_ * sizeof(float)),
        sampler_(std::move(sampler)) {
    std::size_t offset = 0;
    for (Line* line : lines) {
      logits_.write(offset, line->logits);
      open(*line, offset);
      offset += line->logits.size();
    }
  }

  Status run() {
    for (Job& job : jobs_) edit_first_row(job);
    for (std::int32_t step = 0; gather(step); ++step) {
      const Logits logits{.row_pointers = row_pointers_, .dtype = dtype_, .memory = memory_};
      if (Status status = sampler_.sample({.logits = logits, .rows = rows_}, events_);
          !status.ok()) {
        return status;
      }
      for (std::size_t row = 0; row < rows_.size(); ++row) record(events_.at(row), owners_[row]);
      if (step != 0) continue;
      for (std::size_t job = 0; job < jobs_.size(); ++job) read_distribution(job);
    }
    return {};
  }

 private:
  struct Owner {
    Line* line;
    Sample* sample;
  };

  void open(Line& line, std::size_t logits_offset) {
    Result<Admission> admission = sampler_.open(line.request);
    if (!admission.ok()) {
      line.status = admission.status();
      return;
    }
    line.samples.resize(admission->sequences.size());
    if (!line.vocabulary.text.empty()) {
      for (Sample& sample : line.samples) sample.text.emplace();
    }
    line.seed = admission->seed;
    line.warnings.insert(line.warnings.end(), admission->warnings.begin(),
                         admission->warnings.end());
    jobs_.push_back({&line, std::move(admission->sequences), logits_offset, {}});
  }

  /// In f32 on the host, as a draw widens a row before it edits it.
  void edit_first_row(Job& job) {
    job.edited.resize(vocabulary_size_);
    for (Token token = 0; token < vocabulary_size_; ++token) {
      job.edited[token] = kernels::load_logit(job.line->logits.data(), dtype_, token);
    }
    const Row row{.sequence = job.sequences.front()};
    job.line->status = sampler_.edit_in_place(
        {.logits = {.data = job.edited.data(), .rows = 1}, .rows = {&row, 1}});
    if (!job.line->status.ok()) explain_end(job);
  }

  /// A sequence whose `output` has ended it takes no row. Committing its last token again says how.
  void explain_end(const Job& job) {
    const std::vector<Token>& output = job.line->request.output;
    if (output.empty() && job.line->request.params.max_tokens == 0) {
      job.line->status = {};  // Its first row is answered with the end.
      return;
    }
    if (output.empty() || !sampler_.roll_back(job.sequences.front(), 1).ok()) return;
    const Result<Event> event = sampler_.commit(job.sequences.front(), output.back());
    if (!event.ok() || event->finish == Finish::none) return;
    job.line->status = event->status;
    for (Sample& sample : job.line->samples) {
      sample.finish = event->finish;
      sample.stop_reason = event->stop_reason;
    }
  }

  /// Lists the rows of a step, and returns whether it has any.
  bool gather(std::int32_t step) {
    rows_.clear();
    row_pointers_.clear();
    owners_.clear();
    for (std::size_t index = 0; index < jobs_.size(); ++index) {
      const Job& job = jobs_[index];
      Line& line = *job.line;
      if (step >= line.steps || !line.status.ok()) continue;
      const std::size_t row_offset =
          std::min(step * line.row_bytes(), line.logits.size() - line.row_bytes());
      for (std::size_t sample = 0; sample < job.sequences.size(); ++sample) {
        if (line.samples[sample].finish != Finish::none) continue;
        Row row{.sequence = job.sequences[sample],
                .index = static_cast<std::int32_t>(rows_.size())};
        if (step == 0 && sample == 0) {
          row.probabilities =
              reinterpret_cast<float*>(probabilities_.data()) + index * vocabulary_size_;
        }
        rows_.push_back(row);
        row_pointers_.push_back(logits_.data() + job.logits_offset + row_offset);
        owners_.push_back({&line, &line.samples[sample]});
      }
    }
    return !rows_.empty();
  }

  static void record(Event& event, Owner owner) {
    if (event.token) owner.sample->tokens.push_back(*event.token);
    if (owner.sample->text) *owner.sample->text += event.text;
    if (event.logprobs) owner.sample->logprobs.push_back(std::move(*event.logprobs));
    if (event.entropy) owner.sample->entropy.push_back(*event.entropy);
    if (!event.sampling_mask.values.empty()) {
      owner.sample->sampling_mask.push_back(event.sampling_mask.ids());
    }
    if (!event.token_logprobs.empty()) {
      owner.sample->token_logprobs.push_back(std::move(event.token_logprobs));
    }
    owner.sample->stop_reason = std::move(event.stop_reason);
    owner.sample->finish = event.finish;
    if (owner.line->status.ok()) owner.line->status = std::move(event.status);
  }

  void read_distribution(std::size_t index) {
    const Job& job = jobs_[index];
    if (job.line->samples.front().tokens.empty()) return;
    std::vector<float> probabilities(vocabulary_size_);
    probabilities_.read(index * vocabulary_size_ * sizeof(float),
                        std::as_writable_bytes(std::span(probabilities)));
    std::vector<TokenProbability>& distribution = job.line->distribution;
    for (Token token = 0; token < vocabulary_size_; ++token) {
      if (probabilities[token] > 0) distribution.push_back({token, probabilities[token]});
    }
    std::ranges::stable_sort(distribution, std::ranges::greater(), [&](const auto& entry) {
      return kernels::saturated(job.edited[entry.token]);
    });
  }

  Memory memory_;
  DType dtype_;
  std::int32_t vocabulary_size_;
  Buffer logits_;
  Buffer probabilities_;
  Sampler sampler_;  ///< After the buffers, which it borrows.
  std::vector<Job> jobs_;

  std::vector<Row> rows_;
  std::vector<const void*> row_pointers_;
  std::vector<Owner> owners_;  ///< For each row.
  std::vector<Event> events_;
};

Status run_together(const Runtime& runtime, Memory memory, std::span<Line* const> lines) {
  SamplerOptions options{.vocabulary = lines.front()->vocabulary, .max_sequences = 0};
  for (const Line* line : lines) options.max_sequences += line->request.params.n;
  if (memory == Memory::device) options.cuda_device = 0;
  Result<Sampler> sampler = Sampler::create(runtime, std::move(options));
  if (!sampler.ok()) return sampler.status();
  try {
    return Batch(*std::move(sampler), memory, lines).run();
  } catch (const std::exception& error) {
    return {memory == Memory::device ? Code::device_error : Code::internal_error, error.what()};
  }
}

}  // namespace

void run_batch(const Runtime& runtime, Memory memory, std::span<Line* const> lines) {
  const Status status = run_together(runtime, memory, lines);
  for (Line* line : lines) {
    if (line->status.ok()) line->status = status;
  }
}

}  // namespace tombola::cli
