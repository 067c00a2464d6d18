#include "tombola/generator.hpp"

#include <nanobind/stl/optional.h>

#include <exception>
#include <stdexcept>
#include <thread>

#include "python/src/tensor.hpp"

namespace tombola::python {
namespace {

/// Calls the `_Driver` of python/tombola/_generator.py. It is lent for each call and never owned,
/// so that the collector can free a model that refers to its generator.
class PythonModel final : public Model {
 public:
  explicit PythonModel(std::int32_t vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  Result<Logits> forward(const Batch& batch) override {
    Logits view;
    const Status status = call([&] {
      const nb::object answer = call_method(driver, "forward", chunks_of(batch));
      logits_ = Tensor("logits", answer[0], Access::read);
      if (logits_) view = logits_.logits(vocabulary_size_, nb::cast<std::uintptr_t>(answer[1]));
    });
    if (!status.ok()) return status;
    return view;
  }

  void release(SequenceId sequence) override {
    static_cast<void>(call([&] { call_method(driver, "release", id(sequence)); }, Blame::caller));
  }

  bool reserve(SequenceId sequence, std::int32_t length) override {
    bool has_room = false;
    const Status status = call(
        [&] { has_room = nb::cast<bool>(call_method(driver, "reserve", id(sequence), length)); });
    if (!status.ok()) throw std::runtime_error(status.message);
    return has_room;
  }

  Status fork(SequenceId from, SequenceId to) override {
    bool forked = false;
    Status status =
        call([&] { forked = nb::cast<bool>(call_method(driver, "fork", id(from), id(to))); });
    return !status.ok() || forked ? status : Model::fork(from, to);
  }

  Token* device_tokens(std::int32_t count) override {
    const auto borrow = [&] {
      Tensor tokens("device_tokens", call_method(driver, "device_tokens", count), Access::write);
      tokens.require<Token>(1, count);
      tokens.require(Memory::device);
      device_tokens_ = std::move(tokens);
    };
    static_cast<void>(call(borrow, Blame::caller));
    return device_tokens_.row<Token>(0);
  }

  /// Throws the exception that belongs to no sequence, if there was one.
  void rethrow() {
    if (unreported_) std::rethrow_exception(std::exchange(unreported_, nullptr));
  }

  nb::handle driver;

 private:
  enum class Blame : std::uint8_t { sequences, caller };

  static std::uint64_t id(SequenceId sequence) { return static_cast<std::uint64_t>(sequence); }

  nb::list chunks_of(const Batch& batch) const {
    nb::list chunks;
    for (const Chunk& chunk : batch.chunks) {
      nb::list tokens;
      for (const Token token : chunk.tokens) tokens.append(token);
      std::optional<std::ptrdiff_t> slot;
      if (chunk.device_token != nullptr) slot = chunk.device_token - device_tokens_.row<Token>(0);
      chunks.append(
          nb::make_tuple(id(chunk.sequence), chunk.position, tokens, chunk.wants_logits, slot));
    }
    return chunks;
  }

  /// Ctrl-C and `sys.exit` reach the caller whoever is to blame.
  template <class Call>
  Status call(Call into_python, Blame blame = Blame::sequences) {
    if (!driver) return {Code::cancelled, "the generator is closed"};
    const GilScope scope(GilScope::retaken);
    // A signal that came while our own code ran would otherwise fail the model's call.
    if (!unreported_ && or_sleep_at_exit(PyErr_CheckSignals) != 0) {
      unreported_ = std::make_exception_ptr(nb::python_error());
    }
    try {
      into_python();
      return {};
    } catch (const nb::python_error& error) {
      if (!unreported_ && (blame == Blame::caller || !error.matches(PyExc_Exception))) {
        unreported_ = std::current_exception();
      }
      return {Code::host_error, describe(error)};
    }
  }

  std::int32_t vocabulary_size_;
  Tensor logits_, device_tokens_;
  std::exception_ptr unreported_;
};

class BoundGenerator {
 public:
  BoundGenerator(nb::handle driver, const Runtime& runtime, const Vocabulary& vocabulary,
                 std::int32_t max_sequences, std::int32_t max_batch_sequences,
                 std::int32_t max_batch_tokens, std::optional<std::int32_t> max_context_tokens,
                 std::optional<std::int32_t> cuda_device, bool prompt_placeholders)
      : model_(vocabulary.size) {
    GeneratorOptions options{.vocabulary = vocabulary,
                             .max_sequences = max_sequences,
                             .max_batch_sequences = max_batch_sequences,
                             .max_batch_tokens = max_batch_tokens,
                             .max_context_tokens = max_context_tokens.value_or(limits::max_history),
                             .cuda_device = cuda_device,
                             .own_thread = false,
                             .prompt_placeholders = prompt_placeholders};
    generator_ = value_of(
        driven(driver, [&] { return Generator::create(runtime, model_, std::move(options)); }));
    model_.rethrow();
  }

  // These two only queue a message. They keep the GIL, so that `close` cannot come between.
  Admission submit(Request& request) { return value_of(open().submit(std::move(request))); }
  void cancel(std::uint64_t sequence) { check(open().cancel(SequenceId{sequence})); }

  int descriptor() {
    check(fork_guard_);
    const Turn turn(in_use_, refusal);
    return open().descriptor();
  }

  /// If it throws, the events are kept for the next call.
  Events receive(nb::handle driver, std::int64_t timeout_us) {
    check(fork_guard_);
    const Turn turn(in_use_, refusal);
    Generator& generator = open();
    if (unread_.all.empty()) {
      unread_.all.reserve(1);  // With no memory even for one, the caller would wait for ever.
      driven(driver, [&] {
        generator.receive(unread_.all, std::chrono::microseconds(timeout_us));
        return true;
      });
    }
    if (closed_) shut_down(driver);
    model_.rethrow();
    return std::exchange(unread_, {});
  }

  /// A `receive` in progress does the shutdown as it returns, so the model stays on one thread.
  /// This waits for it, unless the caller is the model itself.
  void close(nb::handle driver) {
    if (fork_guard_.forked()) return;
    closed_ = true;
    while (in_use_) {
      if (driving_thread_ == std::this_thread::get_id()) return;
      without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    const Turn turn(in_use_, refusal);
    shut_down(driver);
    model_.rethrow();
  }

 private:
  static constexpr const char* refusal = "another call is already driving this Generator";

  Generator& open() {
    if (closed_) throw_error({Code::cancelled, "the generator is closed"});
    return *generator_;
  }

  void shut_down(nb::handle driver) {
    std::optional<Generator> last_owner = std::exchange(generator_, std::nullopt);
    driven(driver, [&] {
      last_owner.reset();
      return true;
    });
  }

  template <class Call>
  std::invoke_result_t<Call> driven(nb::handle driver, Call call) {
    model_.driver = driver;
    driving_thread_ = std::this_thread::get_id();
    auto result = without_gil(call);
    model_.driver = {};
    return result;
  }

  ForkGuard fork_guard_;
  PythonModel model_;
  std::optional<Generator> generator_;
  Events unread_;
  bool in_use_ = false;
  bool closed_ = false;
  std::thread::id driving_thread_;  ///< While `in_use_`.
};

}  // namespace

void bind_generator(nb::module_& module) {
  using Limit = std::int32_t;
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<BoundGenerator>(module, "Generator")
      .def(nb::init<nb::handle, const Runtime&, const Vocabulary&, Limit, Limit, Limit,
                    std::optional<Limit>, std::optional<std::int32_t>, bool>(),
           any, any, any, any, any, any, optional, optional, any)
      .def("submit", &BoundGenerator::submit)
      .def("cancel", &BoundGenerator::cancel)
      .def("descriptor", &BoundGenerator::descriptor)
      .def("receive", &BoundGenerator::receive)
      .def("close", &BoundGenerator::close);
}

}  // namespace tombola::python
