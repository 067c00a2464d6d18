#include "tests/golden/decode.hpp"

#include <algorithm>
#include <bit>
#include <deque>
#include <map>

#include "protocol/mask.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing::golden {
namespace {

std::string spelled(const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) text += (text.empty() ? "" : " ") + std::to_string(token);
  return text;
}

/// Allows the tokens that equal the last one, or the one before it, modulo 4.
class Grammar final : public Processor {
 public:
  void accept(Token token) override { last_ = token; }
  void fill_mask(std::span<std::int32_t> mask) override {
    for (std::int32_t& word : mask) word = std::rotl(0x99999999U, last_ % 4);
  }

 private:
  Token last_ = 0;
};

Request request_for(const Case& example) {
  Request request{.params = example.params, .prompt = {1, 8, 9, 4, 1, 8, 9, 4, 5, 0, 1, 8}};
  if (example.mode == Mode::processor) request.processor = std::make_shared<Grammar>();
  if (example.mode == Mode::resume) {
    request.output = {9, 4, 1};
    request.sample = 5;
  }
  return request;
}

class Host {
 public:
  Host(actors::StepLoop& loop, const Model& model, const Path& path)
      : loop_(loop), model_(model), path_(path), mask_(mask_words(model.vocabulary.size)) {
    for (std::size_t word = 0; word < mask_.size(); ++word) {
      mask_[word] = static_cast<std::int32_t>((word + 1) * 0x9E3779B9U);
    }
  }

  std::vector<std::string> run(std::span<const Case> cases) {
    for (std::size_t index = 0; index < cases.size(); ++index) {
      const Request request = request_for(cases[index]);
      const Token last = (request.output.empty() ? request.prompt : request.output).back();
      const Admission admission = must(loop_.open(request));
      for (const SequenceId id : admission.sequences) {
        const bool waits = request.params.beam_width > 1 && id != admission.sequence;
        sequences_[id] = {index, &cases[index], last, !waits};
      }
    }
    for (bool drew = true; drew;) {
      drew = draw({});
      drew |= draw({.proposal = true});
      drew |= draw({.commit = false, .attempt = 1});
    }
    std::vector<std::string> texts(cases.size());
    for (const auto& [id, sequence] : sequences_) {
      must(loop_.close(id));
      std::string& text = texts[sequence.index];
      for (const Tokens& tokens : sequence.results) {
        text += (text.empty() ? "" : " | ") + spelled(tokens);
      }
    }
    return texts;
  }

 private:
  /// Where the host ends a sequence that leaves the end to it.
  static constexpr std::size_t hosts_limit = 20;

  struct Sequence {
    std::size_t index = 0;
    const Case* example = nullptr;
    Token last = 0;
    bool live = false;
    Tokens output;
    std::vector<Tokens> results;
  };

  /// The best token of each row, so that drafts often stand.
  static Tokens draft_for(const Sequence& sequence) {
    Tokens draft(1 + sequence.output.size() % Model::longest_draft);
    Token last = sequence.last;
    for (Token& token : draft)
      token = last = (7 * (last % Model::rows) + 1) % Model::low_favourites;
    return draft;
  }

  /// Lists the sequences whose mode calls for such a step. Returns whether there were any.
  bool draw(Step step) {
    std::vector<Row> rows;
    std::vector<const void*> logits;
    std::deque<Tokens> drafts;
    for (const auto& [id, sequence] : sequences_) {
      const Mode mode = sequence.example->mode;
      if (!sequence.live || step.proposal != (mode == Mode::proposal) ||
          step.commit == (mode == Mode::second_attempt)) {
        continue;
      }
      Row& row = rows.emplace_back(Row{id, static_cast<std::int32_t>(logits.size())});
      if (mode == Mode::mask) row.mask = mask_.data();
      if (mode == Mode::rejection) row.draft_probabilities = path_.draft_probabilities;
      if (mode == Mode::rejection || mode == Mode::draft) {
        row.draft = drafts.emplace_back(draft_for(sequence));
      }
      logits.push_back(path_.logits + model_.row_offset_bytes(sequence.last));
      for (const Token token : row.draft) {
        logits.push_back(path_.logits + model_.row_offset_bytes(token));
      }
    }
    if (rows.empty()) return false;
    step.logits = {.row_pointers = logits, .dtype = model_.dtype, .memory = path_.memory};
    step.rows = rows;
    std::vector<Event> events;
    must(path_.posted ? loop_.post(step) : loop_.sample(step, events));
    if (path_.posted) events = receive(rows);
    for (const Event& event : events) {
      must(event.status);
      take(step.commit ? event : must(loop_.commit(event.sequence, event.token.value())));
    }
    return true;
  }

  /// A beam gets an event even if it had no row, but those of a group come together.
  std::vector<Event> receive(std::span<const Row> rows) {
    std::vector<Event> all;
    for (const Row& row : rows) {
      const auto ends_row = [&](const Event& event) {
        return event.sequence == row.sequence && event.last;
      };
      while (std::ranges::none_of(all, ends_row)) {
        const std::vector<Event> more = receive_rows(loop_, 1);
        all.insert(all.end(), more.begin(), more.end());
      }
    }
    return all;
  }

  void take(const Event& event) {
    Sequence& sequence = sequences_.at(event.sequence);
    sequence.live = event.finish == Finish::none && !event.dropped;
    if (event.token) sequence.output.push_back(sequence.last = *event.token);
    for (const Hypothesis& found : event.hypotheses) sequence.results.push_back(found.tokens);
    const Params& params = sequence.example->params;
    if (params.host_decides_end && sequence.output.size() >= hosts_limit) sequence.live = false;
    if (!sequence.live && params.beam_width == 1) sequence.results = {sequence.output};
  }

  actors::StepLoop& loop_;
  const Model& model_;
  const Path& path_;
  std::vector<std::int32_t> mask_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace

std::vector<std::string> decode(actors::StepLoop& loop, const Model& model, const Path& path,
                                std::span<const Case> cases) {
  return Host(loop, model, path).run(cases);
}

std::string differences(actors::StepLoop& loop, std::size_t model_index, const Path& path,
                        std::size_t batch) {
  std::vector<Case> cases = read_cases();
  for (std::size_t copied = 0; cases.size() < batch; ++copied) cases.push_back(cases[copied]);
  std::string lines;
  for (std::span<const Case> rest = cases; !rest.empty();) {
    const auto taken = rest.first(std::min(batch, rest.size()));
    rest = rest.subspan(taken.size());
    const std::vector<std::string> found = decode(loop, models().at(model_index), path, taken);
    for (std::size_t i = 0; i < taken.size(); ++i) {
      const std::string& expected = taken[i].tokens.at(model_index);
      if (found[i] != expected)
        lines += taken[i].body + ": " + found[i] + ", not " + expected + '\n';
    }
  }
  return lines;
}

}  // namespace tombola::testing::golden
