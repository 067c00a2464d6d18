// A host that has a generator: clients submit and cancel on their threads, and one thread reads.

#include <algorithm>
#include <map>

#include "runtime/generator_core.hpp"
#include "tests/reliability/scenario/faulty_model.hpp"
#include "tests/reliability/scenario/setting.hpp"

namespace tombola::testing {
namespace {

using std::chrono::microseconds;

struct Accepted {
  std::shared_ptr<Order> order;
  std::vector<SequenceId> sequences;
  std::set<SequenceId> cancelled;
};

GeneratorOptions pick_options(const Setting& setting, Random& random) {
  return {.max_sequences = random.pick({4, 8, 24}),
          .max_batch_sequences = random.pick({1, 4, 6, 16}),
          .max_batch_tokens = setting.long_prompts ? 4096 : random.pick({16, 64, 512}),
          .max_unread_events = random.pick({1, 8, 64}),
          .cuda_device = setting.has_device ? std::optional(0) : std::nullopt,
          .own_thread = !random.one_in(3),
          .half_batches = random.one_in(3)};
}

ModelTraits pick_traits(const Setting& setting, const GeneratorOptions& options, Random& random) {
  ModelTraits traits{.fault_odds = random.pick({0, 0, 150, 20}),
                     .longest_pass = microseconds(random.pick({0, 50, 500})),
                     .on_device = setting.has_device,
                     .runs_ahead = !random.one_in(3),
                     .keeps_previous_logits = options.half_batches};
  if (random.one_in(4)) traits.kv_tokens = random.pick({30, 100, 500});
  return traits;
}

class GeneratorHost {
 public:
  GeneratorHost(World& world, std::uint64_t seed)
      : random_(seed),
        setting_(world, random_),
        options_(pick_options(setting_, random_)),
        model_(setting_.catalogue, setting_.callbacks, pick_traits(setting_, options_, random_),
               random_.split()),
        generator_(std::make_unique<GeneratorCore>(
            setting_.executor, setting_.make_loop(options_.max_sequences, random_), model_,
            options_, [&](actors::ForwardActor& actor) { return world.spawn_forward(actor); })) {}

  void run() {
    for (std::int32_t rounds = 1 + random_.below(3); rounds > 0; --rounds) {
      serve_clients();
      if (random_.one_in(4)) stall_reading();
      if (!random_.one_in(3)) drain();
    }
    shut_down();
    for (const Accepted& request : accepted_) check(request);
    require(heard_.empty(), "every event belongs to an accepted request");
  }

 private:
  void serve_clients() {
    std::vector<std::vector<Accepted>> lists(1 + random_.below(3));
    std::atomic<std::size_t> clients_left = lists.size();
    {
      std::vector<std::unique_ptr<Thread>> clients;
      clients.reserve(lists.size());
      for (std::vector<Accepted>& list : lists) {
        clients.push_back(setting_.world.start([&, random = random_.split()]() mutable {
          be_client(list, random);
          --clients_left;
        }));
      }
      while (clients_left > 0) {
        in_library([&] { generator_->receive(events_, microseconds(random_.below(1000))); });
        take_events();
      }
    }
    for (std::vector<Accepted>& list : lists) {
      std::ranges::move(list, std::back_inserter(accepted_));
    }
  }

  void be_client(std::vector<Accepted>& list, Random& random) {
    const microseconds pace(random.pick({0, 100, 2000}));
    const bool churns = random.one_in(30);
    const std::int32_t cancel_odds = churns ? 1 : random.pick({0, 4, 1});
    for (std::int32_t turns = churns ? 250 : 1 + random.below(12); turns > 0; --turns) {
      submit(list, random);
      std::this_thread::sleep_for(random.up_to(pace));
      if (list.empty() || !random.one_in(cancel_odds)) continue;
      Accepted& victim = list.end()[-1 - random.below(std::min<std::size_t>(list.size(), 3))];
      const bool whole = random.one_in(2);
      for (const SequenceId sequence : victim.sequences) {
        if (whole || random.one_in(2)) cancel(victim, sequence);
      }
    }
  }

  Code submit(std::vector<Accepted>& list, Random& random) {
    const std::shared_ptr<Order> order = setting_.pick_order(random, batch_sequences());
    Request request = setting_.request_for(*order);
    const Result<Admission> admission =
        in_library([&] { return generator_->submit(std::move(request)); });
    const Status& status = admission.status();
    if (admission.ok()) {
      list.push_back({order, admission->sequences});
    } else if (status.code == Code::busy) {
      note(Seen::busy);
    } else {
      require(setting_.explains_refusal(order.get(), status), "a refusal has a cause", status);
    }
    return status.code;
  }

  /// False if it has to be tried again.
  bool cancel(Accepted& request, SequenceId sequence) {
    const Status status = in_library([&] { return generator_->cancel(sequence); });
    if (status.ok() && !request.cancelled.insert(sequence).second) note(Seen::second_cancel);
    if (status.ok() || status.code == Code::not_found) return true;
    require(setting_.explains_refusal(nullptr, status), "a refusal has a cause", status);
    return false;
  }

  void take_events() {
    require(std::ranges::count(events_, Finish::none, &Event::finish) <= options_.max_unread_events,
            "no more tokens wait than max_unread_events");
    for (Event& event : events_) {
      std::vector<Event>& heard = heard_[event.sequence];
      require(heard.empty() || heard.back().finish == Finish::none, "a sequence ends once");
      heard.push_back(std::move(event));
      if (heard.back().finish == Finish::none) continue;
      ++ended_;
      if (!random_.one_in(4)) continue;
      note(Seen::stale_id);
      const Status status = generator_->cancel(heard.back().sequence);
      require(status.code == Code::not_found, "a cancel after the end finds nothing", status);
    }
  }

  void drain() {
    while (unended() > 0) {
      setting_.await_events(*generator_, events_);
      take_events();
    }
    require(model_.live_caches() == 0, "a cache is released before its sequence's last event");
  }

  /// Nobody reads from here on, so nothing but a cancel can free the model.
  void stall_reading() {
    note(Seen::stalled_reader);
    while (submit(accepted_, random_) != Code::busy) {
      require(unended() <= options_.max_sequences, "a stalled reader leads to busy");
    }
    std::this_thread::sleep_for(random_.up_to(setting_.world.longest_stall()));
    if (random_.one_in(3)) return;
    for (Accepted& request : accepted_) {
      for (const SequenceId sequence : request.sequences) {
        while (!cancel(request, sequence)) continue;
      }
    }
    if (!options_.own_thread || setting_.executor->workers() == 0) return;
    const Clock::time_point deadline = Clock::now() + Setting::patience;
    for (microseconds nap(100); model_.live_caches() > 0; nap += nap / 2) {
      require(Clock::now() < deadline, "cancel works while the reader is stalled");
      std::this_thread::sleep_for(nap);
    }
  }

  void shut_down() {
    if (unended() > 0) note(Seen::shutdown_in_flight);
    std::optional<Truce> for_caf;  // It cannot stop without memory.
    if (!setting_.world.simulated()) for_caf.emplace();
    std::int64_t passes = 0;
    setting_.callbacks.check_shutdown(setting_.world.simulated(), [&] {
      generator_->stop();
      passes = model_.passes();
      generator_.reset();
    });
    require(model_.passes() <= passes + 1, "shutdown waits for one pass at most");
    require(model_.live_caches() == 0, "shutdown releases every cache");
  }

  void check(const Accepted& request) {
    const Case& kind = *request.order->kind;
    for (std::size_t i = 0; i < request.sequences.size(); ++i) {
      const std::vector<Event> heard = std::move(heard_[request.sequences[i]]);
      heard_.erase(request.sequences[i]);
      for (std::size_t at = 0; at < heard.size(); ++at) {
        if (heard[at].finish == Finish::error) {
          check_failure(request, request.sequences[i], heard[at].status, at);
          continue;
        }
        require(same_result(heard[at], kind.alone[i].at(at)), "it gives what it gives alone");
        if (heard[at].token) note(Seen::right_token);
        if (heard[at].finish != Finish::none && !kind.beams()) note(Seen::finished_sequence);
        if (!heard[at].hypotheses.empty()) note(Seen::finished_search);
      }
    }
  }

  void check_failure(const Accepted& request, SequenceId sequence, const Status& status,
                     std::size_t tokens) {
    const bool beams = request.order->kind->beams();
    if (status.code == Code::cancelled) {
      require(beams ? !request.cancelled.empty() : request.cancelled.contains(sequence),
              "a cancel ends nothing but what it names", status);
      return note(tokens == 0 ? Seen::cancel_before_a_token : Seen::cancel_between_tokens);
    }
    require(model_.explains(beams ? request.sequences.front() : sequence, beams, status.code) ||
                setting_.explains_end(request.order, status, batch_sequences()),
            "a fault ends only the requests that it touched", status);
  }

  std::int32_t batch_sequences() const {
    return std::min(options_.max_sequences, options_.max_batch_sequences);
  }

  std::int64_t unended() const {
    std::int64_t count = -ended_;
    for (const Accepted& request : accepted_) count += std::ssize(request.sequences);
    return count;
  }

  Random random_;
  Setting setting_;
  GeneratorOptions options_;
  FaultyModel model_;
  std::unique_ptr<GeneratorCore> generator_;

  std::vector<Accepted> accepted_;
  std::map<SequenceId, std::vector<Event>> heard_;
  std::int64_t ended_ = 0;
  std::vector<Event> events_;
};

}  // namespace

void run_generator(World& world, std::uint64_t seed) { GeneratorHost(world, seed).run(); }

}  // namespace tombola::testing
