// The module, and its values: what goes into a request, and what comes out of a step.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cmath>
#include <functional>

#include "kernels/stages/program.hpp"
#include "protocol/enum_names.hpp"
#include "python/src/binding.hpp"
#include "tombola/runtime.hpp"

namespace tombola::python {
namespace {

using Pair = std::pair<float, float>;

/// A message may quote a host's bytes.
nb::object text_of(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

nb::object error_of(const Status& status) {
  if (status.ok()) return nb::none();
  return call_method(nb::module_::import_("tombola._errors"), "error_for", name(status.code),
                     text_of(status.message));
}

template <class Range, class Convert>
nb::list list_of(const Range& range, Convert convert) {
  nb::list list;
  for (const auto& item : range) list.append(convert(item));
  return list;
}

std::int64_t number_of(SequenceId sequence) { return static_cast<std::int64_t>(sequence); }

nb::object finish_of(Finish finish) {
  if (finish == Finish::none) return nb::none();
  if (finish == Finish::error) return nb::str("error");
  if (finish == Finish::repetition) return nb::str("repetition");
  return nb::str(finish == Finish::stop ? "stop" : "length");
}

nb::object logprobs_of(const Logprobs& logprobs) {
  const auto pair = [](const TokenLogprob& top) { return nb::make_tuple(top.token, top.logprob); };
  return nb::make_tuple(logprobs.logprob, logprobs.rank, list_of(logprobs.top, pair));
}

nb::object hypothesis_of(const Hypothesis& found) {
  return nb::make_tuple(list_of(found.tokens, std::identity()), text_of(found.text),
                        finish_of(found.finish), found.logprob, found.score);
}

/// In the order of the fields of `tombola.Event`.
nb::tuple fields_of(const Events& events, std::size_t index) {
  const Event& event = events.all.at(index);
  std::optional<std::int64_t> parent;
  if (event.parent) parent = number_of(*event.parent);
  std::optional<Pair> steering;
  if (event.steering) steering = {event.steering->mirostat_mu, event.steering->adaptive_mean};
  return nb::make_tuple(
      number_of(event.sequence), event.token, finish_of(event.finish), error_of(event.status),
      text_of(event.text), event.logprobs ? logprobs_of(*event.logprobs) : nb::none(), steering,
      event.last, parent, event.dropped, list_of(event.hypotheses, hypothesis_of));
}

/// One field of every event, as a NumPy array that owns its memory.
template <class Field>
auto column(Field field) {
  using T = std::invoke_result_t<Field, const Event&>;
  return [field](const Events& events) {
    const nb::bytearray memory(nullptr, events.all.size() * sizeof(T));
    auto* values = static_cast<T*>(const_cast<void*>(memory.data()));
    for (std::size_t i = 0; i < events.all.size(); ++i) values[i] = field(events.all[i]);
    return nb::ndarray<nb::numpy, T>(values, {events.all.size()}, memory);
  };
}

/// A list of plain ints as an array, ten times as fast as NumPy makes it. Any other list gives
/// None.
nb::object array_of(const nb::list& values) {
  const nb::bytearray memory(nullptr, values.size() * sizeof(std::int64_t));
  auto* const first = static_cast<std::int64_t*>(const_cast<void*>(memory.data()));
  std::int64_t* next = first;
  for (const nb::handle value : values) {
    if (!PyLong_CheckExact(value.ptr())) return nb::none();
    int overflow = 0;
    *next++ = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow != 0) return nb::none();
  }
  return nb::cast(nb::ndarray<nb::numpy, std::int64_t>(first, {values.size()}, memory));
}

/// A copy, as a NumPy array.
template <class T>
nb::ndarray<nb::numpy, T> numpy_of(const std::vector<T>& values) {
  const nb::bytearray memory(values.data(), values.size() * sizeof(T));
  return {const_cast<void*>(memory.data()), {values.size()}, memory};
}

nb::object stop_reason_of(const Events& events, std::size_t index) {
  const StopReason& reason = events.all.at(index).stop_reason;
  if (const auto* token = std::get_if<Token>(&reason)) return nb::int_(*token);
  if (const auto* string = std::get_if<std::string>(&reason)) return text_of(*string);
  const auto* sequence = std::get_if<std::vector<Token>>(&reason);
  return sequence != nullptr ? nb::object(list_of(*sequence, std::identity())) : nb::none();
}

nb::dict histogram_of(const Histogram& histogram) {
  nb::dict fields;
  fields["count"] = histogram.count;
  fields["sum_ns"] = histogram.sum_ns;
  fields["buckets"] = list_of(histogram.buckets, std::identity());
  return fields;
}

nb::dict stats_of(const Runtime& runtime) {
  const Stats stats = runtime.stats();
  nb::dict fields;
  fields["host_blocked_ns"] = stats.host_blocked_ns;
  fields["steps"] = stats.steps;
  fields["rows"] = stats.rows;
  fields["tokens"] = stats.tokens;
  fields["late_plans"] = stats.late_plans;
  fields["refusals"] = stats.refusals;
  fields["failed_rows"] = stats.failed_rows;
  fields["live_sequences"] = stats.live_sequences;
  fields["admission"] = histogram_of(stats.admission);
  fields["plan"] = histogram_of(stats.plan);
  fields["queue_wait"] = histogram_of(stats.queue_wait);
  fields["draw"] = histogram_of(stats.draw);
  return fields;
}

Runtime make_runtime(std::optional<std::int32_t> workers, std::int32_t trace_spans) {
  return value_of(without_gil(
      [&] { return Runtime::create({.workers = workers, .trace_spans = trace_spans}); }));
}

Vocabulary make_vocabulary(std::int32_t size, const nb::list& text, const Integers& end_tokens) {
  Vocabulary vocabulary{.size = size, .end_tokens = narrowed("end_tokens", end_tokens)};
  for (const nb::handle entry : text) {
    if (!nb::isinstance<nb::bytes>(entry)) refuse("text", "each entry must be bytes");
    const auto bytes = nb::borrow<nb::bytes>(entry);
    vocabulary.text.emplace_back(bytes.c_str(), bytes.size());
  }
  return vocabulary;
}

Request make_request(const ParsedParams& parsed, const Integers& prompt, const Integers& output,
                     std::int32_t sample, const std::optional<Pair>& steering) {
  Request request{.params = parsed.params,
                  .prompt = narrowed("prompt", prompt),
                  .output = narrowed("output", output),
                  .sample = sample};
  if (steering) request.steering = Steering{steering->first, steering->second};
  return request;
}

/// What the body does to a row, in the order of the fields of `Stages` in _request.py.
nb::tuple stages_of(const ParsedParams& parsed, std::int32_t vocabulary_size) {
  const Params& params = parsed.params;
  const kernels::Program program = kernels::compile_program(params, vocabulary_size);
  nb::list names;
  std::optional<double> temperature = 1;
  for (const Stage stage : std::span(program.stages).first(program.stage_count)) {
    if (stage != Stage::temperature) {
      names.append(spelling(stage));
    } else {
      temperature = params.dynatemp_range > 0 ? std::nullopt : std::optional(params.temperature);
    }
  }
  if (program.mirostat != 0) names.append("mirostat");
  if (program.adaptive_target >= 0) names.append("adaptive_p");
  return nb::make_tuple(names, temperature, program.top_k);
}

void bind_values(nb::module_& module) {
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<Runtime>(module, "Runtime")
      .def("workers", &Runtime::workers)
      .def("stats", stats_of)
      .def("prometheus_text", [](const Runtime& self) { return prometheus_text(self.stats()); })
      .def("trace_json", [](const Runtime& self) {
        return value_of(without_gil([&] { return self.trace_json(); }));
      });
  nb::class_<Vocabulary>(module, "Vocabulary").doc() = "See make_vocabulary.";
  nb::class_<Request>(module, "Request").doc() = "Opening or submitting it empties it.";
  module.def("array_of", array_of);
  module.def("stages_of", stages_of);
  module.def("make_runtime", make_runtime, optional, any);
  module.def("make_vocabulary", make_vocabulary);
  module.def("make_request", make_request, any, any, any, any, optional);

  nb::class_<Admission>(module, "Admission").def("fields", [](const Admission& self) {
    return nb::make_tuple(list_of(self.sequences, number_of), self.seed,
                          list_of(self.warnings, text_of));
  });
  nb::class_<Events>(module, "Events")
      .def("__len__", [](const Events& self) { return self.all.size(); })
      .def("fields", fields_of)
      .def("sequences", column([](const Event& event) { return number_of(event.sequence); }))
      .def("tokens", column([](const Event& event) { return event.token.value_or(-1); }))
      .def("finished", column([](const Event& event) { return event.finish != Finish::none; }))
      .def("logprobs", column([](const Event& event) {
             return event.logprobs ? event.logprobs->logprob : NAN;
           }))
      .def("entropy", column([](const Event& event) { return event.entropy.value_or(NAN); }))
      .def("sampling_mask",
           [](const Events& self, std::size_t index) {
             return numpy_of(self.all.at(index).sampling_mask.ids());
           })
      .def("token_logprobs",
           [](const Events& self, std::size_t index) {
             return numpy_of(self.all.at(index).token_logprobs);
           })
      .def("has_outputs", column([](const Event& event) {
             return event.logprobs || event.entropy || !event.sampling_mask.values.empty() ||
                    !event.token_logprobs.empty();
           }))
      .def("stop_reason", stop_reason_of)
      .def("check", [](const Events& self) {
        for (const Event& event : self.all) check(event.status);
      });
}

}  // namespace

std::string describe(const nb::python_error& error) {
  try {
    const nb::bytes text(
        call_method(nb::module_::import_("tombola._errors"), "describe", error.value()));
    return {text.c_str(), text.size()};
  } catch (const nb::python_error&) {
    return "an exception that could not be described";
  }
}

void throw_error(const Status& status) {
  const nb::object error = error_of(status);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace tombola::python

// NOLINTNEXTLINE: the macro's code is nanobind's.
NB_MODULE(_core, module) {
  // A daemon thread may still hold an object at exit, and the library never prints.
  nanobind::set_leak_warnings(false);
  module.attr("version") = TOMBOLA_VERSION;
  tombola::python::bind_values(module);
  tombola::python::bind_parser(module);
  tombola::python::bind_sampler(module);
  tombola::python::bind_generator(module);
}
