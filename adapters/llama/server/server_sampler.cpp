#include "adapters/llama/server/server_sampler.hpp"

#include <array>

#include "adapters/llama/server/decodes.hpp"
#include "adapters/llama/server/stock.hpp"
#include "protocol/step_path.hpp"

namespace tombola::llama::server {
namespace {

ServerSampler& state_of(const llama_sampler* sampler) {
  return *static_cast<ServerSampler*>(sampler->ctx);
}

TOMBOLA_STEP_PATH void accept(llama_sampler* sampler, Token token) {
  const std::lock_guard lock(mutex());
  ServerSampler& state = state_of(sampler);
  state.slot.accept(token);
  state.ahead.reset();
  if (state.last && !state.last->accepted) {
    state.last->accepted = token;
  } else {
    state.last.reset();
  }
}

void apply(llama_sampler* sampler, llama_token_data_array* candidates) {
  const std::lock_guard lock(mutex());
  ServerSampler& state = state_of(sampler);
  state.ahead.reset();
  state.last.reset();
  state.slot.apply(*candidates);
  ++state.model->draws_from_arrays;
  // The server has no way to hear of a failure, and gets an end token.
  if (const Status& status = state.slot.event().status; !status.ok()) {
    say("a draw failed, so its text ends: " + status.message);
  }
}

void reset(llama_sampler* sampler) {
  const std::lock_guard lock(mutex());
  ServerSampler& state = state_of(sampler);
  state.slot.reset();
  state.ahead.reset();
  state.last.reset();
}

llama_sampler* clone(const llama_sampler* original) {
  const std::lock_guard lock(mutex());
  llama_sampler* const copy = make_sampler(state_of(original));
  state_of(copy).slot.part_from_original();
  return copy;
}

void destroy(llama_sampler* sampler) {
  const std::lock_guard lock(mutex());
  const std::unique_ptr<ServerSampler> state(&state_of(sampler));
  forget(*state);
  state->slot.close();
}

/// A newer llama.cpp than the header's reads optional callbacks past the end of the struct.
struct {
  llama_sampler_i known{.name = [](const llama_sampler*) { return "tombola"; },
                        .accept = accept,
                        .apply = apply,
                        .reset = reset,
                        .clone = clone,
                        .free = destroy};
  std::array<void (*)(), 16> newer{};
} callbacks;

}  // namespace

TOMBOLA_STEP_PATH std::mutex& mutex() {
  static std::mutex one;
  return one;
}

llama_sampler* make_sampler(ServerSampler state) {
  auto owned = std::make_unique<ServerSampler>(std::move(state));
  llama_sampler* const sampler = stock<llama_sampler_init>()(&callbacks.known, nullptr);
  sampler->ctx = owned.release();
  return sampler;
}

TOMBOLA_STEP_PATH ServerSampler* state_at_end_of(llama_sampler* chain) {
  const llama_sampler* const end = llama_sampler_chain_get(chain, llama_sampler_chain_n(chain) - 1);
  return end != nullptr && end->iface == &callbacks.known ? &state_of(end) : nullptr;
}

}  // namespace tombola::llama::server
