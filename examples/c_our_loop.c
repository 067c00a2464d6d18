// From C, with Tombola driving: the host gives a forward pass, submits requests and reads events.

#include <stdio.h>
#include <stdlib.h>
#include <tombola/tombola.h>

enum { VOCABULARY_SIZE = 10, MAX_ROWS = 8 };  // NOLINT(readability-identifier-naming)

static void must(tombola_code code) {
  if (code == TOMBOLA_OK) return;
  fprintf(stderr, "failed: %s\n", tombola_last_error());
  exit(1);
}

// The model counts upwards.
static void fill_row(tombola_token last, float* row) {
  for (int token = 0; token < VOCABULARY_SIZE; ++token) {
    row[token] = token == (last + 1) % VOCABULARY_SIZE ? 10.0F : 0.0F;
  }
}

static tombola_code forward(void* context, const tombola_chunk* const* chunks, size_t count,
                            tombola_logits* logits) {
  float* scores = context;
  for (size_t i = 0; i < count; ++i) {
    // A real model adds the chunk's tokens to the KV cache of its sequence here.
    const tombola_chunk* chunk = chunks[i];
    if (!chunk->wants_logits) continue;
    fill_row(chunk->tokens[chunk->token_count - 1], scores + VOCABULARY_SIZE * logits->row_count++);
  }
  logits->data = scores;
  return TOMBOLA_OK;
}

int main(void) {
  tombola_runtime* runtime;
  tombola_events* events;
  must(tombola_runtime_create(NULL, &runtime));
  must(tombola_events_create(&events));

  float scores[MAX_ROWS * VOCABULARY_SIZE];
  tombola_model model = {sizeof model, .context = scores, .forward = forward};
  tombola_vocabulary vocabulary = {sizeof vocabulary, .token_count = VOCABULARY_SIZE};
  tombola_generator_options options = {sizeof options, .vocabulary = &vocabulary,
                                       .max_batch_sequences = MAX_ROWS};
  tombola_generator* generator;
  must(tombola_generator_create(runtime, &model, &options, &generator));

  const tombola_token prompt[] = {8, 9, 0};
  tombola_request request = {sizeof request, .prompt = prompt, .prompt_count = 3,
                             .params_json = "{\"min_p\": 0.05, \"max_tokens\": 12}"};
  tombola_admission admission = {sizeof admission};
  must(tombola_generator_submit(generator, &request, &admission));

  tombola_event event = {sizeof event};
  printf("tokens:");
  while (event.finish == TOMBOLA_FINISH_NONE) {
    must(tombola_generator_receive(generator, /*timeout_us=*/1000000, events));
    for (size_t i = 0; i < tombola_events_count(events); ++i) {
      must(tombola_events_get(events, i, &event));
      must(tombola_fail(event.code, event.message));
      printf(" %d", event.token);
    }
  }
  printf("\n");

  tombola_generator_destroy(generator);
  tombola_events_destroy(events);
  tombola_runtime_destroy(runtime);
  return 0;
}
