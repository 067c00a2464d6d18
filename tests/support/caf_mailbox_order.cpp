// Tells ThreadSanitizer that a message is received after it is sent. CAF's mailbox is lock-free
// and in a library that is not instrumented, so all that a message carries would seem to race. A
// suppression would not do: it would match the stack of everything that runs in an actor.
//
// The linker puts these two functions in front of CAF 0.17's. Each message is its own edge, so
// nothing else becomes ordered.

#include <caf/config.hpp>

#if CAF_MAJOR_VERSION < 1 && __has_include(<sanitizer/tsan_interface.h>)

#include <sanitizer/tsan_interface.h>

#include <caf/detail/try_match.hpp>
#include <caf/mailbox_element.hpp>

#define TOMBOLA_ENQUEUE                                                             \
  "_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail" \
  "8disposerEEPNS_14execution_unitE"
#define TOMBOLA_TRY_MATCH "_ZN3caf6detail9try_matchERKNS_17type_erased_tupleEPKNS0_12meta_elementEm"

namespace tombola::testing {

using Enqueue = void(caf::scheduled_actor*, caf::mailbox_element_ptr, caf::execution_unit*);
using TryMatch = decltype(caf::detail::try_match);

Enqueue real_enqueue asm("__real_" TOMBOLA_ENQUEUE);
Enqueue wrapped_enqueue asm("__wrap_" TOMBOLA_ENQUEUE);
TryMatch real_try_match asm("__real_" TOMBOLA_TRY_MATCH);
TryMatch wrapped_try_match asm("__wrap_" TOMBOLA_TRY_MATCH);

void wrapped_enqueue(caf::scheduled_actor* actor, caf::mailbox_element_ptr message,
                     caf::execution_unit* context) {
  __tsan_release(&message->content());
  real_enqueue(actor, std::move(message), context);
}

/// It is the first thing that a behaviour does with a message.
bool wrapped_try_match(const caf::type_erased_tuple& content,
                       const caf::detail::meta_element* pattern, std::size_t size) {
  __tsan_acquire(const_cast<caf::type_erased_tuple*>(&content));
  return real_try_match(content, pattern, size);
}

}  // namespace tombola::testing

#endif
