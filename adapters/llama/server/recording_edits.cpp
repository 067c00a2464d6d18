// The constructors of penalties and of DRY, whose integer arguments differ between versions:
//
//   build 9222: penalties(window, ...)           dry(vocab, context, allowed, window, breakers, n)
//   later:      penalties(n_vocab, window, ...)  dry(vocab, allowed, window, breakers, n)
//
// On x86-64 and AArch64, integers and floats are passed in separate sets of registers. A function
// that takes the longer list of each therefore receives either call, and can pass it on.

#include <algorithm>
#include <string>
#include <string_view>

#include "adapters/llama/server/recording.hpp"
#include "adapters/llama/server/stock.hpp"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "The calling convention of this processor has not been checked"
#endif

namespace tombola::llama::server {

using Word = std::intptr_t;

llama_sampler* init_penalties(Word first, Word second, float repeat, float frequency,
                              float presence) __asm__("llama_sampler_init_penalties");
llama_sampler* init_dry(const llama_vocab* vocab, Word first, Word second, Word third, Word fourth,
                        Word fifth, float multiplier, float base) __asm__("llama_sampler_init_dry");

namespace {

/// The upper half of a register that carries a 32-bit argument holds no defined value.
std::int32_t int_of(Word word) { return static_cast<std::int32_t>(word); }

/// Frees a sampler that was made only to learn which argument is the window: a window of 0 turns
/// the sampler off, and llama.cpp then begins its name with a question mark.
bool was_off(llama_sampler* probe) {
  const bool off = std::string_view(llama_sampler_name(probe)).starts_with('?');
  llama_sampler_free(probe);
  return off;
}

bool penalties_take_window_first() {
  static const bool first = was_off(stock<init_penalties>()(0, 1, 2, 0, 0));
  return first;
}

bool dry_takes_context() {
  static const bool takes = was_off(stock<init_dry>()(nullptr, 1, 1, 0, 0, 0, 1, 2));
  return takes;
}

struct Dry {
  const llama_vocab* vocab = nullptr;
  float multiplier = 0;
  float base = 0;
  std::int32_t context = 0;
  std::int32_t allowed = 0;
  std::int32_t window = 0;
  std::vector<std::string> breakers;

  void read_breakers(Word list, Word count) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* const texts = reinterpret_cast<const char* const*>(list);
    for (Word i = 0; texts != nullptr && i < count; ++i) {
      if (texts[i] != nullptr && texts[i][0] != '\0') breakers.emplace_back(texts[i]);
    }
  }

  /// With breakers, llama.cpp scans the vocabulary, which takes longer than many tokens do.
  llama_sampler* make_stock(bool with_breakers) const {
    std::vector<const char*> texts;
    texts.reserve(breakers.size());
    for (const std::string& breaker : breakers) texts.push_back(breaker.c_str());
    const auto list = reinterpret_cast<Word>(texts.data());
    const Word count = with_breakers ? std::ssize(texts) : 0;
    return dry_takes_context()
               ? stock<init_dry>()(vocab, context, allowed, window, list, count, multiplier, base)
               : stock<init_dry>()(vocab, allowed, window, list, count, 0, multiplier, base);
  }

  void set(Params& params) const {
    params.dry_multiplier = multiplier;
    params.dry_base = base;
    params.dry_allowed_length = allowed;
    params.dry_penalty_last_n = window == -1 ? context : std::min(window, context);
    params.dry_sequence_breakers = breakers;
  }
};

}  // namespace

void learn_argument_order() {
  penalties_take_window_first();
  dry_takes_context();
}

llama_sampler* init_penalties(Word first, Word second, float repeat, float frequency,
                              float presence) {
  llama_sampler* const sampler =
      stock<init_penalties>()(first, second, repeat, frequency, presence);
  const std::int32_t window = int_of(penalties_take_window_first() ? first : second);
  const auto set = [=](Params& params) {
    params.repeat_last_n = window;
    params.repetition_penalty = repeat;
    params.frequency_penalty = frequency;
    params.presence_penalty = presence;
  };
  return recorded(sampler, {.kind = Link::Kind::penalties, .stage = Stage::penalties, .set = set});
}

llama_sampler* init_dry(const llama_vocab* vocab, Word first, Word second, Word third, Word fourth,
                        Word fifth, float multiplier, float base) {
  if (!is_recording()) {
    return stock<init_dry>()(vocab, first, second, third, fourth, fifth, multiplier, base);
  }
  Dry dry{vocab, multiplier, base, INT32_MAX, int_of(first), int_of(second)};
  if (dry_takes_context()) {
    dry = {vocab, multiplier, base, int_of(first), int_of(second), int_of(third)};
    dry.read_breakers(fourth, fifth);
  } else {
    dry.read_breakers(third, fourth);
  }
  return recorded(dry.make_stock(false), {.kind = Link::Kind::dry,
                                          .stage = Stage::dry,
                                          .set = [dry](Params& params) { dry.set(params); },
                                          .make_in_full = [dry] { return dry.make_stock(true); }});
}

}  // namespace tombola::llama::server
