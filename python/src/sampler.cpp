#include "tombola/sampler.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>

#include "python/src/array_step.hpp"
#include "python/src/loan.hpp"

namespace tombola::python {
namespace {

SamplerOptions options_of(const Vocabulary& vocabulary, std::int32_t max_sequences,
                          std::int32_t max_device_rows, std::int64_t max_device_tokens,
                          std::optional<std::int32_t> cuda_device) {
  return {.vocabulary = vocabulary,
          .max_sequences = max_sequences,
          .cuda_device = cuda_device,
          .max_device_rows = max_device_rows,
          .max_device_tokens = max_device_tokens};
}

/// One for each row in flight, in the order of posting. Entries move between two of these without
/// allocating, so the table stays true if memory runs out once a step has been posted or received.
using Loans = std::multimap<SequenceId, std::shared_ptr<Loan>>;

class BoundSampler {
 public:
  BoundSampler(const Runtime& runtime, const SamplerOptions& options)
      : size_(options.vocabulary.size),
        sampler_(value_of(without_gil([&] { return Sampler::create(runtime, options); }))) {}
  BoundSampler(const BoundSampler&) = delete;
  BoundSampler& operator=(const BoundSampler&) = delete;

  /// The sampler goes first, since it waits for the readers of the loans.
  ~BoundSampler() {
    without_gil([&] { const Sampler last_owner = std::move(sampler_); });
  }

  /// Calls a method of the sampler, as its only caller and without the GIL.
  template <class Method, class... Arguments>
  auto call(Method method, Arguments&&... arguments) {
    check(fork_guard_);
    const Turn turn(in_use_, refusal);
    return without_gil([&] { return (sampler_.*method)(std::forward<Arguments>(arguments)...); });
  }

  /// Returns the events, unless the step is posted.
  Events draw(const Integers& sequences, const std::optional<Integers>& index,
              const Integers& drafts, const Integers& draft_lengths, nb::handle logits,
              std::uintptr_t stream, nb::handle mask, nb::handle probabilities,
              nb::handle draft_probabilities, nb::handle device_tokens, nb::handle launch_graph,
              nb::handle logprob, nb::handle entropy, nb::handle sampling_mask,
              const std::optional<Integers>& forced_tokens, bool commit, bool proposal,
              std::uint32_t attempt, bool posted) {
    const auto loan = std::make_shared<Loan>(sequences, index, drafts, draft_lengths);
    loan->lend_logits(logits, Access::read, size_, stream);
    loan->lend_mask(mask, size_);
    loan->lend_probabilities(probabilities, draft_probabilities, size_);
    loan->lend_device_tokens(device_tokens);
    loan->lend_outputs(logprob, entropy, sampling_mask, size_);
    if (forced_tokens) loan->force(*forced_tokens);
    Step step = loan->step;
    step.commit = commit;
    step.proposal = proposal;
    step.attempt = attempt;
    if (!launch_graph.is_none()) {
      step.launch_graph = [launch_graph] {
        const GilScope scope(GilScope::retaken);
        try {
          call_method(launch_graph, "__call__");
        } catch (const nb::python_error& error) {
          throw std::runtime_error(describe(error));
        }
      };
    }
    Events events;
    if (posted) {
      Loans lent;
      for (const Row& row : step.rows) {
        lent.emplace(row.sequence, loan);
        most_events_of_a_row_ = std::max(most_events_of_a_row_, row.draft.size() + 1);
      }
      check(call(&Sampler::post, step));
      loans_.merge(lent);
    } else {
      check(call(&Sampler::sample, step, events.all));
    }
    return events;
  }

  void step(nb::handle logits, std::uintptr_t stream, const nb::dict& arrays) {
    check(call(&Sampler::step, LentArrays(logits, stream, arrays, size_).step()));
  }

  /// Gives an `Admission` for each request, or its code and message.
  nb::list open_batch(const nb::list& given, const Integers& slots, std::uintptr_t stream) {
    std::vector<Request> requests;
    for (const nb::handle request : given)
      requests.push_back(std::move(nb::cast<Request&>(request)));
    std::vector<Result<Admission>> admissions;
    check(call(&Sampler::open_batch, requests, narrowed("slots", slots), admissions,
               stream_of(stream)));
    nb::list outcomes;
    for (Result<Admission>& each : admissions) {
      const Status& status = each.status();
      const nb::bytes message(status.message.data(), status.message.size());
      outcomes.append(each.ok() ? nb::cast(*std::move(each))
                                : nb::make_tuple(std::string(name(status.code)).c_str(), message));
    }
    return outcomes;
  }

  void close_batch(const Integers& sequences) {
    std::vector<SequenceId> ids(sequences.size());
    for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<SequenceId>(sequences(i));
    check(call(&Sampler::close_batch, ids));
  }

  Events receive(std::int64_t timeout_us) {
    Events events;
    // Without this room the sampler would keep its events, and the caller would wait for ever.
    events.all.reserve(loans_.size() * most_events_of_a_row_);
    call(&Sampler::receive, events.all, std::chrono::microseconds(timeout_us));
    // Freeing a tensor can run any Python code, so it waits until the table is in order.
    Loans returned;
    for (const Event& event : events.all) {
      const auto [first, end] = loans_.equal_range(event.sequence);
      if (!event.last || first == end) continue;
      // Rows end in order, but one posted after `close` is refused ahead of any still in flight.
      returned.insert(
          loans_.extract(event.status.code == Code::not_found ? std::prev(end) : first));
    }
    return events;
  }

  void edit_in_place(const Integers& sequences, const std::optional<Integers>& index,
                     nb::handle logits, std::uintptr_t stream, nb::handle mask) {
    Loan loan(sequences, index, {}, {});
    loan.lend_logits(logits, Access::write, size_, stream);
    loan.lend_mask(mask, size_);
    check(call(&Sampler::edit_in_place, loan.step));
  }

  /// A failure is reported in its sequence's event, so that it holds up no other.
  Events commit(const Integers& sequences, const Integers& wide_tokens) {
    const std::vector<Token> tokens = narrowed("tokens", wide_tokens);
    if (tokens.size() != sequences.size()) refuse("tokens", "needs one for each sequence");
    Events events;
    events.all.reserve(tokens.size());
    check(fork_guard_);
    const Turn turn(in_use_, refusal);
    const GilScope scope(GilScope::released);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const auto sequence = static_cast<SequenceId>(sequences(i));
      Result<Event> event = sampler_.commit(sequence, tokens[i]);
      events.all.push_back(
          event.ok()
              ? *std::move(event)
              : Event{.sequence = sequence, .finish = Finish::error, .status = event.status()});
    }
    return events;
  }

  Events score(nb::handle logits, std::uintptr_t stream, const Integers& tokens, std::int32_t top) {
    Tensor tensor("logits", logits, Access::read);
    Events events;
    check(call(&Sampler::score, tensor.logits(size_, stream), narrowed("tokens", tokens), top,
               events.all));
    return events;
  }

  Events score_request(Request& request, nb::handle logits, std::uintptr_t stream,
                       const Integers& tokens) {
    Tensor tensor("logits", logits, Access::read);
    Events events;
    check(call(&Sampler::score_request, std::move(request), tensor.logits(size_, stream),
               narrowed("tokens", tokens), events.all));
    return events;
  }

  bool in_flight() const { return !loans_.empty(); }

 private:
  static constexpr const char* refusal = "a Sampler serves one thread at a time, and is in use";

  std::int32_t size_;
  ForkGuard fork_guard_;
  Sampler sampler_;
  Loans loans_;
  std::size_t most_events_of_a_row_ = 1;
  bool in_use_ = false;
};

}  // namespace

void bind_sampler(nb::module_& module) {
  using Self = BoundSampler;
  using Id = std::uint64_t;
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<SamplerOptions>(module, "SamplerOptions")
      .def(nb::new_(&options_of), any, any, any, any, optional)
      .def("device_bytes",
           [](const SamplerOptions& self) { return value_of(Sampler::device_bytes(self)); });
  nb::class_<Self>(module, "Sampler")
      .def(nb::init<const Runtime&, const SamplerOptions&>())
      .def("step", &Self::step, optional, any, any)
      .def("open_batch", &Self::open_batch)
      .def("close_batch", &Self::close_batch)
      .def("place",
           [](Self& self, Id id, std::int32_t slot, std::uintptr_t stream) {
             check(self.call(&Sampler::place, SequenceId{id}, slot, stream_of(stream)));
           })
      .def("draw", &Self::draw, any, optional, any, any, optional, any, optional, optional,
           optional, optional, optional, optional, optional, optional, optional, any, any, any, any)
      .def("receive", &Self::receive)
      .def("edit_in_place", &Self::edit_in_place, any, optional, optional, any, optional)
      .def("commit", &Self::commit)
      .def("score", &Self::score, optional, any, any, any)
      .def("score_request", &Self::score_request, any, optional, any, any)
      .def("in_flight", &Self::in_flight)
      .def("open",
           [](Self& self, Request& request) {
             return value_of(self.call(&Sampler::open, std::move(request)));
           })
      .def("close", [](Self& self, Id id) { check(self.call(&Sampler::close, SequenceId{id})); })
      .def("ready", [](Self& self, Id id) { return self.call(&Sampler::ready, SequenceId{id}); })
      .def("descriptor", [](Self& self) { return self.call(&Sampler::descriptor); })
      .def(
          "fork",
          [](Self& self, Id id, std::optional<std::int32_t> sample) {
            return static_cast<Id>(value_of(self.call(&Sampler::fork, SequenceId{id}, sample)));
          },
          any, optional)
      .def("roll_back",
           [](Self& self, Id id, std::int32_t count) {
             check(self.call(&Sampler::roll_back, SequenceId{id}, count));
           })
      .def("record",
           [](Self& self, std::int32_t rows, std::uintptr_t stream) {
             check(self.call(&Sampler::record, rows, stream_of(stream)));
           })
      .def("snapshot",
           [](Self& self, Id id) {
             const auto bytes = value_of(self.call(&Sampler::snapshot, SequenceId{id}));
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("restore", [](Self& self, const nb::bytes& snapshot) {
        const std::span bytes(static_cast<const std::byte*>(snapshot.data()), snapshot.size());
        return value_of(self.call(&Sampler::restore, bytes, nullptr));
      });
}

}  // namespace tombola::python
