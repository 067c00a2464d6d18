// The server's sampling calls. Its sampler object stays llama.cpp's own, with our sampler in its
// chain, so grammars, reasoning budgets and the checking of drafts run llama.cpp's code.

#include <charconv>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "adapters/llama/server/chain.hpp"
#include "adapters/llama/server/decodes.hpp"
#include "adapters/llama/server/stock.hpp"
#include "adapters/llama/text.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::llama::server {
namespace {

/// llama.cpp has at most 256 slots, and each may have a drafter's sampler and a saved copy.
constexpr std::int32_t max_samplers = 1024;

struct Models {
  std::optional<Runtime> runtime;
  std::map<const llama_model*, std::shared_ptr<Model>> loaded;
};

/// Never destroyed, since a server may free its models while the process exits.
Models& models() {
  static auto* const all = new Models;
  return *all;
}

/// The server turns an exception into the request's error.
template <class T>
T or_throw(Result<T> result) {
  if (!result.ok()) throw std::runtime_error("tombola: " + result.status().message);
  return *std::move(result);
}

/// None by default: on a CPU, llama.cpp's threads spin on every core between two decodes.
Result<std::int32_t> workers() {
  const char* const setting = std::getenv("TOMBOLA_WORKERS");
  const std::string_view text = setting != nullptr && setting[0] != '\0' ? setting : "0";
  std::int32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) return invalid("TOMBOLA_WORKERS: is no number");
  return count;
}

std::shared_ptr<Model> model_for(const llama_model* native) {
  const std::lock_guard lock(mutex());
  auto& [runtime, loaded] = models();
  if (const auto found = loaded.find(native); found != loaded.end()) return found->second;
  if (!runtime) runtime = or_throw(Runtime::create({.workers = or_throw(workers())}));
  auto model = std::make_shared<Model>();
  // llama.cpp matches DRY's breakers against the spelling of control tokens too.
  model->vocabulary = read_vocabulary(llama_model_get_vocab(native), ControlText::spelled);
  model->pool = std::make_shared<SamplerPool>(
      or_throw(Sampler::create(*runtime,
                               {.vocabulary = model->vocabulary, .max_sequences = max_samplers})),
      model->vocabulary);
  return loaded[native] = model;
}

void forget(const llama_model* native) {
  const std::lock_guard lock(mutex());
  auto& [runtime, loaded] = models();
  const auto entry = loaded.extract(native);
  if (!entry) return;
  if (loaded.empty()) runtime.reset();
  const Model& model = *entry.mapped();
  say("drew " + std::to_string(model.draws_in_place) + " tokens in place, in " +
      std::to_string(model.calls_in_place) + " calls, and " +
      std::to_string(model.draws_from_arrays) + " from arrays of candidates");
}

ServerSampler* state_in(const common_sampler* sampler) {
  return state_at_end_of(common_sampler_get(sampler));
}

/// Makes a draw in place once more, through the array. It has the same random number, and so the
/// same result. False if the array cannot be filled any more.
bool fill_candidates(common_sampler* sampler, ServerSampler& state) {
  std::unique_lock lock(mutex());
  // A caller that wants one array wants them all.
  state.in_place = false;
  const std::optional<ServerSampler::Last> last = std::exchange(state.last, std::nullopt);
  if (!last) return true;
  if (!is_current(last->place) || !state.slot.undo_draw()) return false;
  --state.model->draws_in_place;
  lock.unlock();
  stock<common_sampler_sample>()(sampler, last->place.context, last->place.index, false);
  if (last->accepted) llama_sampler_accept(common_sampler_get(sampler), *last->accepted);
  return true;
}

}  // namespace
}  // namespace tombola::llama::server

using namespace tombola;
using namespace tombola::llama::server;

common_sampler* common_sampler_init(const llama_model* model, common_params_sampling& params) {
  const auto free_sampler = [](common_sampler* sampler) { common_sampler_free(sampler); };
  const Recording recording;
  std::unique_ptr<common_sampler, decltype(free_sampler)> sampler(
      stock<common_sampler_init>()(model, params));
  // Such a model makes embeddings or sound, and is never sampled.
  if (!sampler || llama_vocab_type(llama_model_get_vocab(model)) == LLAMA_VOCAB_TYPE_NONE) {
    return sampler.release();
  }

  llama_sampler* const chain = common_sampler_get(sampler.get());
  const bool constrained = recording.has_samplers_outside(chain);
  const std::shared_ptr<Model> known = model_for(model);
  if (std::optional<Params> settings = take_settings(chain, recording, known->vocabulary)) {
    llama_sampler_chain_add(
        chain, make_sampler({.model = known,
                             .slot = {known->pool, *std::move(settings), {}},
                             .in_place = !constrained && llama_sampler_chain_n(chain) == 0}));
  }
  return sampler.release();
}

TOMBOLA_STEP_PATH llama_token common_sampler_sample(common_sampler* sampler, llama_context* context,
                                                    int index, bool grammar_first) {
  prefetch_step_path();
  if (ServerSampler* const state = state_in(sampler)) {
    const std::lock_guard lock(mutex());
    if (const std::optional<Token> token = draw_in_place(*state, context, index)) return *token;
  }
  return stock<common_sampler_sample>()(sampler, context, index, grammar_first);
}

llama_token_data_array* common_sampler_get_candidates(common_sampler* sampler, bool sort) {
  ServerSampler* const state = state_in(sampler);
  if (state == nullptr || fill_candidates(sampler, *state)) {
    return stock<common_sampler_get_candidates>()(sampler, sort);
  }
  say("the probabilities of a draw were asked for after its logits were gone");
  llama_token_data_array* const candidates = stock<common_sampler_get_candidates>()(sampler, false);
  candidates->size = 0;
  return candidates;
}

void llama_model_free(llama_model* model) {
  forget(model);
  stock<llama_model_free>()(model);
}
