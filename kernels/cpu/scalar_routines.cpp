#include "kernels/cpu/routines.hpp"
#include "kernels/stages/half.hpp"

namespace tombola::kernels {
namespace {

float scan(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
  float largest = -infinity;
  for (std::int32_t block = 0; block < blocks.count; ++block) {
    const Token begin = block * block_size;
    float maximum = -infinity;
    for (Token i = begin; i < begin + block_size; ++i) {
      const float logit = load_logit(blocks.data, blocks.dtype, i);
      if (std::isnan(logit)) return logit;
      maximum = larger(maximum, logit);
    }
    maxima[block] = maximum;
    largest = larger(largest, maximum);
    if (scale == 0) continue;
    const Weigher weigher = Weigher::make(block_top(maximum), scale);
    sums[block] = 0;
    for (Token i = begin; i < begin + block_size; ++i) {
      sums[block] += weigher.weight(load_logit(blocks.data, blocks.dtype, i));
    }
  }
  return largest;
}

bool widen(const void* block, DType dtype, const std::uint32_t* mask, float* out) {
  for (int i = 0; i < block_size; ++i) {
    const float logit = load_logit(block, dtype, i);
    if (std::isnan(logit)) return false;
    const bool allowed = mask == nullptr || ((mask[i / 32] >> (i % 32)) & 1) != 0;
    out[i] = allowed ? smaller(logit, FLT_MAX) : -infinity;
  }
  return true;
}

std::int32_t find(const Run& run, float threshold, ListEnd out) {
  const Token* const begin = out.tokens;
  for (int i = 0; i < block_size; ++i) {
    if (run.logits[i] >= threshold) out.append(run.logits[i], run.token(i));
  }
  return static_cast<std::int32_t>(out.tokens - begin);
}

std::int32_t count_reaching(const Run& run, float threshold) {
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < run.count; ++i) count += run.logits[i] >= threshold ? 1 : 0;
  return count;
}

template <class Visit>
void for_each_contained(std::span<const Run> runs, const Query& query, const Visit& visit) {
  for (const Run& run : runs) {
    for (std::int32_t i = 0; i < run.count; ++i) {
      if (query.contains(run.logits[i], run.token(i))) visit(run.logits[i], run.token(i));
    }
  }
}

void measure(const Run& run, const Query& query, Key* keys, std::uint64_t* amounts) {
  for (std::int32_t i = 0; i < run.count; ++i) {
    const bool contained = query.contains(run.logits[i], run.token(i));
    keys[i] = contained ? query.order_key(run.logits[i], run.token(i)) : no_key;
    amounts[i] = contained ? query.amount(run.logits[i], run.token(i)) : 0;
  }
}

Totals totals(std::span<const Run> runs, const Query& query) {
  Totals result;
  for_each_contained(runs, query, [&](float logit, Token token) {
    const Key key = query.order_key(logit, token);
    result.amount += query.amount(logit, token);
    result.moment += query.moment(logit);
    result.first = larger(result.first, key);
    result.last = smaller(result.last, key);
    ++result.count;
  });
  return result;
}

void sum(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  for (const Run& run : runs) *amounts++ = totals({&run, 1}, query).amount;
}

Split split(std::span<const Run> runs, const Query& query, KeyRange bracket, ListEnd out) {
  Split result;
  for_each_contained(runs, query, [&](float logit, Token token) {
    const Key key = query.order_key(logit, token);
    if (key > bracket.first) result.ahead += query.amount(logit, token);
    if (!bracket.contains(key)) return;
    out.append(logit, token);
    ++result.count;
  });
  return result;
}

Totals summarize(std::span<const Run> runs, const Query& query, std::uint64_t* amounts,
                 Marks* marks) {
  sum(runs, query, amounts);
  for (const Run& run : runs) {
    Marks& own = *marks++ = {};
    for (std::int32_t i = 0; i < run.count; ++i) {
      if (query.contains(run.logits[i], run.token(i))) own[i / 64] |= std::uint64_t{1} << i % 64;
    }
  }
  return totals(runs, query);
}

}  // namespace

const Routines& scalar_routines() {
  static constexpr Routines routines{scan, widen,  find,  count_reaching, measure,
                                     sum,  totals, split, summarize,      write_race_words};
  return routines;
}

}  // namespace tombola::kernels
