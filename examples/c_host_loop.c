// From C, in the host's own decode loop.

#include <stdio.h>
#include <stdlib.h>
#include <tombola/tombola.h>

enum { VOCABULARY_SIZE = 10 };  // NOLINT(readability-identifier-naming)

static void must(tombola_code code) {
  if (code == TOMBOLA_OK) return;
  fprintf(stderr, "failed: %s\n", tombola_last_error());
  exit(1);
}

// The model counts upwards.
static void forward(tombola_token last, float* row) {
  for (int token = 0; token < VOCABULARY_SIZE; ++token) {
    row[token] = token == (last + 1) % VOCABULARY_SIZE ? 10.0F : 0.0F;
  }
}

int main(void) {
  tombola_runtime* runtime;
  tombola_sampler* sampler;
  tombola_events* events;
  tombola_vocabulary vocabulary = {sizeof vocabulary, .token_count = VOCABULARY_SIZE};
  tombola_sampler_options options = {sizeof options, .vocabulary = &vocabulary};
  must(tombola_runtime_create(NULL, &runtime));
  must(tombola_sampler_create(runtime, &options, &sampler));
  must(tombola_events_create(&events));

  tombola_token token = 0;
  tombola_request request = {sizeof request, .prompt = &token, .prompt_count = 1,
                             .params_json = "{\"min_p\": 0.05, \"max_tokens\": 12}"};
  tombola_admission admission = {sizeof admission};
  must(tombola_sampler_open(sampler, &request, &admission));

  float scores[VOCABULARY_SIZE];
  tombola_logits logits = {sizeof logits, .data = scores, .row_count = 1};
  tombola_row row = {sizeof row, .sequence = admission.sequence, .index = 0};
  tombola_step step = {sizeof step, .logits = &logits, .rows = &row, .row_count = 1};
  tombola_event event = {sizeof event};
  printf("tokens:");
  while (event.finish == TOMBOLA_FINISH_NONE) {
    forward(token, scores);
    must(tombola_sampler_sample(sampler, &step, events));
    must(tombola_events_get(events, 0, &event));
    must(tombola_fail(event.code, event.message));
    token = event.token;
    printf(" %d", token);
  }
  printf("\n");

  must(tombola_sampler_close(sampler, admission.sequence));
  tombola_events_destroy(events);
  tombola_sampler_destroy(sampler);
  tombola_runtime_destroy(runtime);
  return 0;
}
