#include "adapters/llama/server/chain.hpp"

#include <llama-cpp.h>

#include <algorithm>
#include <string>

#include "adapters/llama/server/stock.hpp"

namespace tombola::llama::server {
namespace {

using Kind = Link::Kind;

/// Empties the chain. A sampler that is off, which llama.cpp marks by its name, is dropped.
std::vector<llama_sampler_ptr> take_active(llama_sampler* chain) {
  std::vector<llama_sampler_ptr> active;
  while (llama_sampler_chain_n(chain) > 0) {
    llama_sampler_ptr sampler(llama_sampler_chain_remove(chain, 0));
    if (llama_sampler_name(sampler.get())[0] != '?') active.push_back(std::move(sampler));
  }
  return active;
}

/// The settings of the samplers at the end of a chain. It grows towards the chain's start.
class Suffix {
 public:
  explicit Suffix(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  /// Refuses a sampler that Tombola cannot run ahead of those that it has.
  bool prepend(const Link& link) {
    if (!may_come_first(link)) return false;
    Params longer = params_;
    link.set(longer);
    if (link.stage) longer.samplers->insert(longer.samplers->begin(), *link.stage);
    // This also refuses a stage that is listed twice.
    if (!validate(longer, vocabulary_).ok()) return false;
    params_ = std::move(longer);
    first_ = link.kind;
    greedy_ = greedy_ || link.kind == Kind::greedy;
    return true;
  }

  /// Tombola always ends with a draw, which is greedy only if the last stage leaves one token.
  bool selects_alike() const {
    if (!greedy_) return first_.has_value();
    if (params_.samplers->empty()) return false;
    const Stage last = params_.samplers->back();
    return (last == Stage::top_k && params_.top_k == 1) ||
           (last == Stage::temperature && params_.temperature == 0 && params_.dynatemp_range == 0);
  }

  const Params& params() const { return params_; }

 private:
  bool may_come_first(const Link& link) const {
    if (!first_) return link.kind >= Kind::draw;
    if (link.kind != Kind::stage) return link.kind < std::min(*first_, Kind::stage);
    return *first_ >= Kind::stage && (params_.mirostat == 0 || link.stage == Stage::temperature);
  }

  const Vocabulary& vocabulary_;
  /// The server decides when a text ends.
  Params params_{
      .profile = Profile::llama_cpp, .samplers = std::vector<Stage>{}, .ignore_eos = true};
  std::optional<Kind> first_;
  bool greedy_ = false;
};

}  // namespace

std::optional<Params> take_settings(llama_sampler* chain, const Recording& recording,
                                    const Vocabulary& vocabulary) {
  std::vector<llama_sampler_ptr> samplers = take_active(chain);
  Suffix suffix(vocabulary);
  std::size_t left = samplers.size();
  for (; left > 0; --left) {
    const Link* const link = recording.link_of(samplers[left - 1].get());
    if (link == nullptr || !suffix.prepend(*link)) break;
  }
  const bool taken = suffix.selects_alike();
  if (taken) samplers.resize(left);

  std::string names;
  for (llama_sampler_ptr& sampler : samplers) {
    const Link* const link = recording.link_of(sampler.get());
    if (link != nullptr && link->make_in_full) sampler.reset(link->make_in_full());
    names += std::string(names.empty() ? "" : ", ") + llama_sampler_name(sampler.get());
    llama_sampler_chain_add(chain, sampler.release());
  }
  if (!names.empty()) say("for this request, llama.cpp's own code runs " + names);
  return taken ? std::optional(suffix.params()) : std::nullopt;
}

}  // namespace tombola::llama::server
