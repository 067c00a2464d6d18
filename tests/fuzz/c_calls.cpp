// The target for the C API: the input chooses a series of calls on a sampler and a generator.

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "tests/fuzz/c_host.hpp"
#include "tests/fuzz/promises.hpp"
#include "tests/fuzz/targets.hpp"

namespace tombola::fuzz {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Whether the call succeeded. It may be refused, but may not break.
bool works(tombola_code code) {
  if (code == TOMBOLA_OK) return true;
  expect(code > 0 && code < TOMBOLA_INTERNAL_ERROR, "a call broke:", tombola_last_error());
  expect_plain(tombola_last_error());
  return false;
}

template <class T, class Create, class... Arguments>
Owned<T> make(void (*destroy)(T*), Create create, Arguments... arguments) {
  T* made = nullptr;
  const bool worked = works(create(arguments..., &made));
  expect(worked == (made != nullptr), "a handle is made just if the call succeeds");
  return {made, destroy};
}

class Calls {
 public:
  Calls(Choices& choices, Host& host) : choices_(choices), host_(host) {
    const auto* threads = host.keep(std::vector<tombola_runtime_options>{
        {.struct_size = sizeof(tombola_runtime_options),
         .workers = choices.one_in(16) ? 2 : TOMBOLA_NO_WORKERS,
         .scalar = choices.below(2),
         .trace_spans = 8}});
    runtime_ = make(tombola_runtime_destroy, tombola_runtime_create, threads);
    new_sampler();
  }

  /// Returns whether any token was drawn.
  bool run() {
    static constexpr std::array calls = {
        &Calls::open,      &Calls::open,     &Calls::close,   &Calls::sample, &Calls::sample,
        &Calls::sample,    &Calls::post,     &Calls::receive, &Calls::commit, &Calls::fork,
        &Calls::roll_back, &Calls::score,    &Calls::edit,    &Calls::move,   &Calls::submit,
        &Calls::cancel,    &Calls::generate, &Calls::seldom};
    while (!choices_.done()) (this->*calls[choices_.below(calls.size())])();
    end_generator();
    sampler_.reset();
    tombola_stats stats{.struct_size = sizeof stats};
    works(tombola_runtime_stats(runtime_.get(), &stats));
    expect(stats.live_sequences == 0, "no sequence outlives its loop");
    return stats.tokens > 0;
  }

 private:
  tombola_sampler* sampler() { return sampler_.get(); }

  /// One of the latest, open or not, and sometimes one that never was.
  tombola_sequence sequence() {
    const std::size_t back = choices_.below(6);
    return back < ids_.size() ? ids_[ids_.size() - 1 - back] : UINT64_MAX * (back % 2);
  }

  template <class Call, class... Arguments>
  std::span<const tombola_sequence> admit(Call call, Arguments... arguments) {
    tombola_admission admission{.struct_size = sizeof admission};
    if (!works(call(arguments..., &admission))) return {};
    expect(is_utf8(admission.warnings), "warnings are UTF-8");
    for (std::size_t i = 0; i < admission.sequence_count; ++i)
      ids_.push_back(admission.sequence + i);
    return std::span(ids_).last(admission.sequence_count);
  }

  std::vector<tombola_event> events_after(tombola_code code) {
    std::vector<tombola_event> all(tombola_events_count(events_.get()));
    expect(works(code) || all.empty(), "a failed call gives no events");
    for (std::size_t index = 0; index < all.size(); ++index) {
      tombola_event& event = all[index] = {.struct_size = sizeof event};
      works(tombola_events_get(events_.get(), index, &event));
      expect(event.code != TOMBOLA_INTERNAL_ERROR, "a row broke:", event.message);
      expect((event.code != TOMBOLA_OK) == (event.finish == TOMBOLA_FINISH_ERROR), "errors end");
      expect(event.token >= TOMBOLA_NO_TOKEN && event.token < host_.size(), "a token is known");
      expect(is_utf8({event.text, event.text_size}), "text is UTF-8");
      expect(event.logprob <= 0, "a logprob is a number, and at most 0");
      for (const tombola_token_logprob& entry : std::span(event.top, event.top_count)) {
        expect(entry.token >= 0 && entry.token < host_.size() && entry.logprob <= 0, "a top token");
      }
      expect(event.steering == nullptr || (std::isfinite(event.steering->mirostat_mu) &&
                                           std::isfinite(event.steering->adaptive_mean)),
             "steering can be resumed from");
      for (std::int32_t place = 0; place < event.hypothesis_count; ++place) {
        tombola_hypothesis found{.struct_size = sizeof found};
        works(tombola_events_hypothesis(events_.get(), index, place, &found));
        expect(is_utf8({found.text, found.text_size}) && !std::isnan(found.score), "a hypothesis");
      }
    }
    return all;
  }

  const tombola_step* step() {
    std::vector<tombola_row> rows;
    std::size_t logits_rows = 0;
    const std::int32_t listed = choices_.below(64);  // A bit for each of the latest sequences.
    for (std::size_t back = 0; back < std::min<std::size_t>(ids_.size(), 6); ++back) {
      if ((listed >> back & 1) == 0) continue;
      const tombola_sequence id = choices_.one_in(32) ? sequence() : ids_[ids_.size() - 1 - back];
      rows.push_back(host_.row(id, choices_.mostly(static_cast<std::int32_t>(logits_rows))));
      logits_rows += rows.back().draft_count + 1;
    }
    const std::size_t count = rows.size();
    return host_.pass(tombola_step{.logits = host_.logits(logits_rows),
                                   .rows = host_.keep(std::move(rows)),
                                   .row_count = count,
                                   .no_commit = choices_.one_in(8),
                                   .proposal = choices_.one_in(16),
                                   .attempt = static_cast<std::uint32_t>(choices_.mostly(0)),
                                   .mask_memory = choices_.mostly(TOMBOLA_HOST)});
  }

  void new_sampler() {
    const tombola_sampler_options options{.vocabulary = host_.vocabulary(),
                                          .max_sequences = choices_.mostly(8)};
    sampler_ =
        make(tombola_sampler_destroy, tombola_sampler_create, runtime_.get(), host_.pass(options));
  }

  void open() { admit(tombola_sampler_open, sampler(), host_.request()); }
  void close() { works(tombola_sampler_close(sampler(), sequence())); }
  void sample() { events_after(tombola_sampler_sample(sampler(), step(), events_.get())); }
  void post() { works(tombola_sampler_post(sampler(), step())); }
  void receive() { events_after(tombola_sampler_receive(sampler(), 0, events_.get())); }
  void edit() { works(tombola_sampler_edit_in_place(sampler(), step())); }

  void commit() {
    const tombola_sequence id = sequence();
    events_after(tombola_sampler_commit(sampler(), id, *host_.tokens(1), events_.get()));
  }

  void fork() {
    const tombola_sequence id = sequence();
    tombola_sequence copy = 0;
    if (works(tombola_sampler_fork(sampler(), id, choices_.mostly(1), &copy))) ids_.push_back(copy);
  }

  void roll_back() {
    const tombola_sequence id = sequence();
    works(tombola_sampler_roll_back(sampler(), id, choices_.mostly(choices_.below(3))));
  }

  void score() {
    const std::size_t count = choices_.below(3);
    const tombola_logits* logits = host_.logits(count);
    const tombola_token* tokens = host_.tokens(count);
    events_after(
        tombola_sampler_score(sampler(), logits, tokens, count, choices_.mostly(3), events_.get()));
  }

  void move() {
    const auto bytes =
        make(tombola_buffer_destroy, tombola_sampler_snapshot, sampler(), sequence());
    admit(tombola_sampler_restore, sampler(), tombola_buffer_data(bytes.get()),
          tombola_buffer_size(bytes.get()), choices_.one_in(4) ? host_.processor() : nullptr);
  }

  void submit() {
    if (!generator_) {
      const tombola_generator_options options{.vocabulary = host_.vocabulary(),
                                              .max_sequences = choices_.mostly(6),
                                              .max_batch_sequences = choices_.mostly(4),
                                              .max_batch_tokens = choices_.mostly(5),
                                              .max_context_tokens = 12 + choices_.below(8),
                                              .max_unread_events = 1 + choices_.below(8),
                                              .on_caller_thread = choices_.below(2),
                                              .half_batches = choices_.one_in(4)};
      const tombola_model* model = host_.model();
      // Never cut short, since the small context is what ends every request.
      auto* whole = host_.keep(std::vector{options});
      whole->struct_size = sizeof options;
      generator_ =
          make(tombola_generator_destroy, tombola_generator_create, runtime_.get(), model, whole);
    }
    const auto admitted = admit(tombola_generator_submit, generator_.get(), host_.request());
    running_.insert(admitted.begin(), admitted.end());
  }

  void cancel() { works(tombola_generator_cancel(generator_.get(), sequence())); }
  void generate() { receive_generated(0); }

  std::size_t receive_generated(std::int64_t timeout_us) {
    const std::vector<tombola_event> events =
        events_after(tombola_generator_receive(generator_.get(), timeout_us, events_.get()));
    for (const tombola_event& event : events) {
      expect(running_.contains(event.sequence), "no event comes after the last");
      if (event.finish != TOMBOLA_FINISH_NONE) running_.erase(event.sequence);
    }
    return events.size();
  }

  void end_generator() {
    while (!running_.empty()) expect(receive_generated(20'000'000) > 0, "every request ends");
    generator_.reset();
  }

  void seldom() {
    std::int32_t number = 0;
    switch (choices_.below(8)) {
      case 0: return new_sampler();
      case 1: return end_generator();
      case 2: running_.clear(); return generator_.reset();
      case 3: works(tombola_sampler_ready(sampler(), sequence(), &number)); return;
      case 4: works(tombola_sampler_descriptor(sampler(), &number)); return;
      case 5: works(tombola_sampler_record(sampler(), 1, nullptr)); return;
      case 6: make(tombola_buffer_destroy, tombola_runtime_prometheus_text, runtime_.get()); return;
      default:
        const auto trace = make(tombola_buffer_destroy, tombola_runtime_trace_json, runtime_.get());
        expect(nlohmann::json::accept(tombola_buffer_data(trace.get())), "a trace is JSON");
    }
  }

  Choices& choices_;
  Host& host_;
  Owned<tombola_runtime> runtime_{nullptr, nullptr};
  Owned<tombola_events> events_ = make(tombola_events_destroy, tombola_events_create);
  Owned<tombola_sampler> sampler_{nullptr, nullptr};
  Owned<tombola_generator> generator_{nullptr, nullptr};
  std::vector<tombola_sequence> ids_;
  std::set<tombola_sequence> running_;  ///< In the generator, with no final event so far.
};

}  // namespace

bool run_c_api(std::string_view program) {
  Choices choices(program);
  Host host(choices);
  const bool drew = Calls(choices, host).run();
  expect(host.processor_copies() == 0, "every processor is released");
  return drew;
}

}  // namespace tombola::fuzz
