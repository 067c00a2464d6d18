#pragma once

// Makes the messages that travel through CAF's mailboxes known to CAF.

#include "actors/messages.hpp"
#include "actors/system/caf_adapter.hpp"

TOMBOLA_BEGIN_MESSAGES
TOMBOLA_MESSAGE(tombola::actors::Admit)
TOMBOLA_MESSAGE(tombola::actors::Dispose)
TOMBOLA_MESSAGE(tombola::actors::Plan)
TOMBOLA_MESSAGE(tombola::actors::Draw)
TOMBOLA_MESSAGE(tombola::actors::Submit)
TOMBOLA_MESSAGE(tombola::actors::Cancel)
TOMBOLA_MESSAGE(tombola::actors::Resume)
TOMBOLA_END_MESSAGES
