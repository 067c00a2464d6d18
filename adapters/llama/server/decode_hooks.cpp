// Every call that replaces a context's logits, watched to learn which rows it gives.

#include <utility>

#include "adapters/llama/server/decodes.hpp"
#include "adapters/llama/server/stock.hpp"

namespace tombola::llama::server {

// Newer versions fill an opaque batch and pass it to `llama_process`. Build 9222 declares none of
// these, so they have names of their own here.
struct Batch;
void clear_batch(Batch* batch) __asm__("llama_batch_ext_clear");
std::int32_t add_token(Batch* batch, llama_seq_id sequence,
                       Token token) __asm__("llama_batch_ext_add_token");
bool set_output(Batch* batch, std::int32_t index,
                bool wanted) __asm__("llama_batch_ext_set_output_logits");
std::int32_t process(llama_context* context, int type, Batch* batch) __asm__("llama_process");

namespace {

/// The batch that this thread is filling.
struct Filling {
  const Batch* batch = nullptr;
  Output latest{.index = -1};
  std::vector<Output> outputs;
};

thread_local Filling filling;

std::int32_t noted(std::int32_t code, llama_context* context, std::vector<Output> outputs) {
  if (code != 0) outputs.clear();
  const std::lock_guard lock(mutex());
  note_decode(context, std::move(outputs));
  return code;
}

std::vector<Output> outputs_of(const llama_batch& batch) {
  std::vector<Output> outputs;
  if (batch.logits == nullptr || batch.seq_id == nullptr) return outputs;
  for (std::int32_t i = 0; i < batch.n_tokens; ++i) {
    if (batch.logits[i] != 0) outputs.push_back({i, batch.seq_id[i][0]});
  }
  return outputs;
}

}  // namespace

void clear_batch(Batch* batch) {
  stock<clear_batch>()(batch);
  filling = {.batch = batch};
}

std::int32_t add_token(Batch* batch, llama_seq_id sequence, Token token) {
  const std::int32_t index = stock<add_token>()(batch, sequence, token);
  if (batch == filling.batch) filling.latest = {index, sequence};
  return index;
}

bool set_output(Batch* batch, std::int32_t index, bool wanted) {
  const bool done = stock<set_output>()(batch, index, wanted);
  if (batch != filling.batch || !done) return done;
  if (!wanted) std::erase_if(filling.outputs, [&](Output output) { return output.index == index; });
  if (wanted && index == filling.latest.index) filling.outputs.push_back(filling.latest);
  return done;
}

std::int32_t process(llama_context* context, int type, Batch* batch) {
  constexpr int decode = 1;
  std::vector<Output> outputs;
  if (batch == filling.batch && type == decode) outputs = std::exchange(filling, {}).outputs;
  return noted(stock<process>()(context, type, batch), context, std::move(outputs));
}

}  // namespace tombola::llama::server

using namespace tombola::llama::server;

std::int32_t llama_decode(llama_context* ctx, llama_batch batch) {
  return noted(stock<llama_decode>()(ctx, batch), ctx, outputs_of(batch));
}

std::int32_t llama_encode(llama_context* ctx, llama_batch batch) {
  return noted(stock<llama_encode>()(ctx, batch), ctx, {});
}
