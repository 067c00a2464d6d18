#include "tests/fuzz/c_host.hpp"

#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <map>
#include <span>

#include "kernels/stages/half.hpp"
#include "protocol/mask.hpp"
#include "tests/fuzz/targets.hpp"

namespace tombola::fuzz {
namespace {

/// For callbacks, which may not throw.
void or_abort(bool promise_holds) {
  if (!promise_holds) std::abort();
}

/// Counts its calls down to the one that fails.
struct Fuse {
  std::int32_t calls_left;

  tombola_code burn() {
    return --calls_left == 0 ? tombola_fail(TOMBOLA_HOST_ERROR, "planned") : tombola_code{};
  }
};

/// The first context is the host's, since a refused call leaves it there. Copies are on the heap.
struct Grammar {
  std::atomic<std::int32_t>* copies;
  Fuse fuse;
  std::int32_t accepted = 0;
  bool is_copy = false;
  bool released = false;
};

Grammar& grammar_of(void* context) {
  auto& grammar = *static_cast<Grammar*>(context);
  or_abort(!grammar.released);
  return grammar;
}

tombola_code accept(void* context, tombola_token /*token*/) {
  ++grammar_of(context).accepted;
  return grammar_of(context).fuse.burn();
}

tombola_code fill_mask(void* context, std::int32_t* mask, std::size_t words) {
  mask[words - 1] &= ~(1 << grammar_of(context).accepted % 8);
  return grammar_of(context).fuse.burn();
}

tombola_code fork_grammar(void* context, void** copy) {
  Grammar& original = grammar_of(context);
  if (const tombola_code code = original.fuse.burn(); code != TOMBOLA_OK) return code;
  *copy = new Grammar{original.copies, original.fuse, original.accepted, true};
  ++*original.copies;
  return TOMBOLA_OK;
}

tombola_code roll_back(void* context, std::int32_t count) {
  or_abort((grammar_of(context).accepted -= count) >= 0);
  return grammar_of(context).fuse.burn();
}

void release_grammar(void* context) {
  Grammar& grammar = grammar_of(context);
  grammar.released = true;
  if (!grammar.is_copy) return;
  --*grammar.copies;
  delete &grammar;
}

struct Model {
  std::vector<float> row;
  Fuse fuse;
  std::int32_t room;
  std::map<tombola_sequence, std::int32_t> lengths;
  std::array<std::vector<const void*>, 2> passes;  ///< The rows of the last two.
};

Model& model_of(void* context) { return *static_cast<Model*>(context); }

tombola_code forward(void* context, const tombola_chunk* const* chunks, std::size_t count,
                     tombola_logits* logits) {
  Model& model = model_of(context);
  std::swap(model.passes[0], model.passes[1]);
  std::vector<const void*>& pointers = model.passes[0];
  pointers.clear();
  for (const tombola_chunk* chunk : std::span(chunks, count)) {
    std::int32_t& length = model.lengths[chunk->sequence];
    or_abort(chunk->position == length);
    length += static_cast<std::int32_t>(chunk->token_count);
    if (chunk->wants_logits != 0) pointers.push_back(model.row.data());
  }
  logits->row_pointers = pointers.data();
  logits->row_count = pointers.size();
  return model.fuse.burn();
}

tombola_code reserve(void* context, tombola_sequence sequence, std::int32_t length) {
  Model& model = model_of(context);
  if (length + 4 * std::ssize(model.lengths) > model.room) return TOMBOLA_BUSY;
  model.lengths.try_emplace(sequence, 0);
  return TOMBOLA_OK;
}

tombola_code fork_cache(void* context, tombola_sequence from, tombola_sequence to) {
  Model& model = model_of(context);
  or_abort(model.lengths.contains(from));
  if (const tombola_code code = model.fuse.burn(); code != TOMBOLA_OK) return code;
  model.lengths[to] = model.lengths[from];
  return TOMBOLA_OK;
}

void release_cache(void* context, tombola_sequence sequence) {
  model_of(context).lengths.erase(sequence);
}

}  // namespace

Host::Host(Choices& choices) : choices_(choices), size_(choices.among({48, 48, 33, 257, 600, 1})) {}

const tombola_vocabulary* Host::vocabulary() {
  static constexpr std::array pieces = {"a", "b", "\xC3", "\xA9", "", "ab\n", "\xF0\x9F", "c"};
  std::vector<const char*> texts(size_);
  for (std::int32_t token = 0; token < size_; ++token) texts[token] = pieces[token % pieces.size()];
  return pass(tombola_vocabulary{.token_count = static_cast<std::size_t>(size_),
                                 .texts = choices_.one_in(4) ? nullptr : keep(std::move(texts)),
                                 .end_tokens = keep(std::vector{choices_.mostly(size_ - 1)}),
                                 .end_token_count = 1});
}

/// The members of a few known bodies, or any text.
const char* Host::body() {
  static const Seeds bodies = params_seeds();
  std::string text = R"({"seed": 5)";
  for (std::int32_t count = choices_.below(4); count > 0; --count) {
    const std::string& other = bodies[choices_.below(bodies.size())];
    text += ',' + other.substr(1, other.size() - 2);
  }
  text += choices_.one_in(32) ? choices_.text() : "}";
  return keep(std::vector(text.c_str(), text.c_str() + text.size() + 1));
}

const tombola_request* Host::request() {
  tombola_request request{.params_json = body()};
  request.prompt = tokens(request.prompt_count = choices_.below(8));
  if (choices_.one_in(8)) request.output = tokens(request.output_count = choices_.below(8));
  if (choices_.one_in(16)) {
    const float mu = choices_.among({5.0F, -1.0F, FLT_MAX, -FLT_MAX, NAN});
    request.steering = keep(std::vector<tombola_steering>{{mu, mu}});
  }
  if (choices_.one_in(4)) request.processor = processor();
  request.sample = choices_.mostly(0);
  return pass(request);
}

const tombola_processor* Host::processor() {
  tombola_processor calls{
      .struct_size = sizeof calls,
      .context = keep(std::vector<Grammar>{{&processor_copies_, {choices_.below(32)}}}),
      .accept = accept,
      .fill_mask = fill_mask,
      .release = release_grammar};
  if (choices_.one_in(4)) return pass(calls);
  calls.fork = fork_grammar;
  calls.roll_back = roll_back;
  return keep(std::vector{calls});
}

std::vector<float> Host::values(std::size_t count) {
  std::vector<float> values(count);
  const std::int32_t step = choices_.below(41);
  const float scale = choices_.among({0.125F, 0.125F, 4.0F, 1e-30F, 1e36F});
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * step % 41) * scale;
  while (count > 0 && choices_.one_in(4)) {
    values[choices_.below(count)] =
        choices_.among({-INFINITY, INFINITY, FLT_MAX, -FLT_MAX, 1e-45F, -0.0F, 30.0F, NAN});
  }
  return values;
}

const tombola_logits* Host::logits(std::size_t rows) {
  const auto dtype = static_cast<DType>(choices_.below(3));
  const std::size_t stride = size_ + choices_.below(2);
  const std::vector<float> wide = values(rows == 0 ? 0 : (rows - 1) * stride + size_);
  std::byte* const data = keep(std::vector<std::byte>(wide.size() * size_in_bytes(dtype)));
  for (std::size_t i = 0; i < wide.size(); ++i) {
    const bool fits = dtype != DType::f16 || !std::isfinite(wide[i]) || std::abs(wide[i]) < 65504;
    kernels::store_logit(data, dtype, static_cast<std::ptrdiff_t>(i), fits ? wide[i] : 65504);
  }
  tombola_logits logits{.data = data,
                        .row_count = rows,
                        .row_stride = static_cast<std::int64_t>(stride),
                        .dtype = choices_.one_in(128) ? 3 : static_cast<std::int32_t>(dtype),
                        .memory = choices_.mostly(TOMBOLA_HOST)};
  if (choices_.one_in(4)) {
    std::vector<const void*> pointers(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      if (!choices_.one_in(64)) pointers[row] = data + row * stride * size_in_bytes(dtype);
    }
    logits.row_pointers = keep(std::move(pointers));
  }
  // Cutting this struct short would change the type or the stride, which no library could tell.
  logits.struct_size = sizeof logits;
  return keep(std::vector{logits});
}

const tombola_token* Host::tokens(std::size_t count) {
  std::vector<tombola_token> tokens(count);
  for (tombola_token& token : tokens) token = choices_.below(std::min(size_, 6));
  if (count > 0) tokens.back() = choices_.mostly(choices_.below(size_));
  return keep(std::move(tokens));
}

tombola_row Host::row(tombola_sequence sequence, std::size_t index) {
  tombola_row row{.struct_size = sizeof row, .sequence = sequence, .index = index};
  if (choices_.one_in(4)) row.draft = tokens(row.draft_count = choices_.below(4));
  const std::size_t links = row.draft_count + 1;
  if (choices_.one_in(4)) {
    const std::int32_t word = choices_.among({-1, 0x55555555, 6, INT32_MIN, 0});
    row.mask = keep(std::vector(links * mask_words(size_), word));
  }
  if (choices_.one_in(4)) row.probabilities = keep(std::vector<float>(links * size_));
  if (row.draft_count > 0 && choices_.one_in(2)) {
    const float share = choices_.among({1.0F / static_cast<float>(size_), 1.0F, 0.0F, NAN, -1.0F});
    row.draft_probabilities = keep(std::vector(row.draft_count * size_, share));
  }
  return row;
}

const tombola_model* Host::model() {
  void* const context =
      keep(std::vector<Model>{{values(size_), {choices_.below(64)}, 8 + choices_.below(64)}});
  // Without `release` it could not check the positions, so this struct is never cut short.
  return keep(std::vector<tombola_model>{{.struct_size = sizeof(tombola_model),
                                          .context = context,
                                          .forward = forward,
                                          .release = release_cache,
                                          .reserve = choices_.one_in(2) ? reserve : nullptr,
                                          .fork = choices_.one_in(4) ? nullptr : fork_cache,
                                          .keeps_previous_logits = 1}});
}

}  // namespace tombola::fuzz
