// `Parser`, and the parameters that it gives.

#include "tombola/parser.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "protocol/body.hpp"
#include "protocol/enum_names.hpp"
#include "python/src/binding.hpp"

namespace tombola::python {
namespace {

using Cap = std::optional<std::int32_t>;

/// What the tokenizer raised, to be raised again once the parser has returned.
thread_local std::exception_ptr tokenizer_error;

/// The Python `Parser` keeps the function alive.
Tokenizer tokenizer_for(nb::handle function) {
  if (function.is_none()) return nullptr;
  return [function](std::string_view text, bool special) -> Result<std::vector<Token>> {
    const GilScope gil(GilScope::retaken);
    try {
      const nb::object ids =
          call_method(function, "__call__", nb::str(text.data(), text.size()), special);
      return narrowed("tokenizer", nb::cast<Integers>(ids));
    } catch (const nb::python_error&) {
      tokenizer_error = std::current_exception();
      return Status{Code::host_error};
    }
  };
}

template <class Call>
auto with_tokenizer(Call call) {
  auto result = without_gil(call);
  if (tokenizer_error) std::rethrow_exception(std::exchange(tokenizer_error, nullptr));
  return value_of(std::move(result));
}

Parser make_parser(const Vocabulary* vocabulary, const std::string& dialect,
                   const nb::bytes& defaults, const std::vector<Cap>& caps, nb::handle tokenizer,
                   std::vector<std::string> host_keys, bool refuse_unsupported) {
  const std::optional<Dialect> named = enumerator_named<Dialect>(dialect);
  if (!named) refuse("dialect", "unknown value");
  ParserOptions options{.dialect = *named,
                        .defaults = {defaults.c_str(), defaults.size()},
                        .caps = {caps.at(0), caps.at(1), caps.at(2), caps.at(3)},
                        .tokenizer = tokenizer_for(tokenizer),
                        .host_keys = std::move(host_keys),
                        .refuse_unsupported = refuse_unsupported};
  if (vocabulary != nullptr) options.vocabulary = *vocabulary;
  return with_tokenizer([&] { return Parser::create(std::move(options)); });
}

ParsedParams parse(const Parser& parser, const nb::bytes& json,
                   std::optional<std::size_t> prompt_size) {
  const std::string_view text(json.c_str(), json.size());
  return with_tokenizer([&] { return parser.parse(text, prompt_size); });
}

}  // namespace

void bind_parser(nb::module_& module) {
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<ParsedParams>(module, "ParsedParams")
      .def_ro("warnings", &ParsedParams::warnings)
      .def_ro("unsupported", &ParsedParams::unsupported)
      .def_ro("idle", &ParsedParams::idle)
      .def("json", [](const ParsedParams& self) { return params_to_json(self.params); });
  nb::class_<Parser>(module, "Parser").def("parse", parse, any, optional);
  module.def("make_parser", make_parser, optional, any, any, any, optional, any, any);
  module.def("settings_by_key", json::settings_by_key);
}

}  // namespace tombola::python
