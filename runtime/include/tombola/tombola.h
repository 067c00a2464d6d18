// Tombola's C API. Each call does what the C++ method of the same name does.
//
// Structs: zero one, set `struct_size` to its sizeof, and fill in what you need; zero is always the
// default. A shorter struct from an older header works, and so does a longer one from a newer
// header unless it sets a field that this library lacks. In an output, such fields become zero.
//
// Ownership: what you pass is copied before the call returns, unless its comment says otherwise.
// Each handle is yours until you destroy it. Destroying null does nothing.
//
// Errors: no call throws, prints or exits. A callback may not unwind or jump out of the library.

#ifndef TOMBOLA_TOMBOLA_H
#define TOMBOLA_TOMBOLA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming)

typedef int32_t tombola_token;
typedef uint64_t tombola_sequence;  ///< Never 0, and never reused.

typedef struct tombola_runtime tombola_runtime;
typedef struct tombola_sampler tombola_sampler;
typedef struct tombola_generator tombola_generator;
typedef struct tombola_parser tombola_parser;
typedef struct tombola_params tombola_params;
typedef struct tombola_events tombola_events;
typedef struct tombola_buffer tombola_buffer;

/// Such as "0.1.0".
const char* tombola_version(void);

// Errors ------------------------------------------------------------------------------------------

typedef int32_t tombola_code;
enum {
  TOMBOLA_OK = 0,
  TOMBOLA_INVALID_ARGUMENT = 1,  ///< The message names the field.
  TOMBOLA_BAD_LOGITS = 2,        ///< The row held a NaN.
  TOMBOLA_NO_CANDIDATE = 3,      ///< Every token was banned.
  TOMBOLA_BUSY = 4,              ///< No room now; try again once something has finished.
  TOMBOLA_CANCELLED = 5,
  TOMBOLA_NOT_FOUND = 6,  ///< The id is unknown, or its sequence was closed.
  TOMBOLA_DEVICE_ERROR = 7,
  TOMBOLA_HOST_ERROR = 8,  ///< Your model or processor failed.
  TOMBOLA_INTERNAL_ERROR = 9
};

/// Why this thread's last failed call failed. Never null. The thread's next call may change it.
const char* tombola_last_error(void);

/// Lets a callback give a reason: `return tombola_fail(TOMBOLA_HOST_ERROR, "why");`.
tombola_code tombola_fail(tombola_code code, const char* message);

// Buffers: bytes that the library has made, which any thread may read -----------------------------

/// A NUL follows the bytes, so text is a C string. A null buffer is empty.
const char* tombola_buffer_data(const tombola_buffer* buffer);
size_t tombola_buffer_size(const tombola_buffer* buffer);
void tombola_buffer_destroy(tombola_buffer* buffer);

// The runtime: the actors' threads. Any thread may use it -----------------------------------------

enum { TOMBOLA_NO_WORKERS = -1 };
enum {
  TOMBOLA_LOG_DEBUG = -1,
  TOMBOLA_LOG_INFO = 0,
  TOMBOLA_LOG_WARNING = 1,
  TOMBOLA_LOG_ERROR = 2
};

typedef struct tombola_runtime_options {
  size_t struct_size;
  int32_t workers;      ///< 0 follows the cores, unlike in C++. TOMBOLA_NO_WORKERS is none.
  int32_t scalar;       ///< Uses no vector instructions. The tokens are the same.
  int32_t trace_spans;  ///< How many of the latest spans to keep for the trace.
  int32_t log_level;
  /// Called from any thread, one message at a time, until the runtime's last user is destroyed.
  void (*log)(void* context, int32_t level, const char* message);
  void* log_context;
} tombola_runtime_options;

/// `options` may be null.
tombola_code tombola_runtime_create(const tombola_runtime_options* options,
                                    tombola_runtime** runtime);
/// Its samplers and generators keep the threads, and go on working.
void tombola_runtime_destroy(tombola_runtime* runtime);
tombola_code tombola_runtime_workers(const tombola_runtime* runtime, int32_t* workers);

enum { TOMBOLA_HISTOGRAM_BUCKETS = 24 };

/// Bucket i counts durations up to 2^i microseconds that fit no earlier one; the last has no bound.
/// This struct will never grow.
typedef struct tombola_histogram {
  uint64_t count;
  uint64_t sum_ns;
  uint64_t buckets[TOMBOLA_HISTOGRAM_BUCKETS];
} tombola_histogram;

typedef struct tombola_stats {
  size_t struct_size;
  uint64_t host_blocked_ns;
  uint64_t steps;
  uint64_t rows;
  uint64_t tokens;
  uint64_t late_plans;
  uint64_t refusals;
  uint64_t failed_rows;
  uint64_t live_sequences;
  tombola_histogram admission;
  tombola_histogram plan;
  tombola_histogram queue_wait;
  tombola_histogram draw;
} tombola_stats;

tombola_code tombola_runtime_stats(const tombola_runtime* runtime, tombola_stats* stats);
tombola_code tombola_runtime_prometheus_text(const tombola_runtime* runtime, tombola_buffer** text);
tombola_code tombola_runtime_trace_json(const tombola_runtime* runtime, tombola_buffer** json);

// Requests ----------------------------------------------------------------------------------------

typedef struct tombola_vocabulary {
  size_t struct_size;
  size_t token_count;  ///< Only this many entries of a logits row count.
  /// Null, or the bytes of each token. String breakers, stop strings and events' text need them.
  const char* const* texts;
  const size_t* text_sizes;  ///< If null, each text ends at a NUL.
  const tombola_token* end_tokens;
  size_t end_token_count;
} tombola_vocabulary;

/// Your own constraint on one sequence, such as a grammar. It is called on any thread, one call at
/// a time, and may not call its sampler. A failure ends its sequence with TOMBOLA_HOST_ERROR.
typedef struct tombola_processor {
  size_t struct_size;
  void* context;  ///< The library's once the call that it was passed to has succeeded.
  /// Required. The next output token.
  tombola_code (*accept)(void* context, tombola_token token);
  /// Required. Clears the bits of the tokens that may not come next; all are set on entry.
  tombola_code (*fill_mask)(void* context, int32_t* mask, size_t word_count);
  /// Makes the context of a copy. Forks, beams and `n` > 1 need it.
  tombola_code (*fork)(void* context, void** copy);
  /// Forgets the last `count` tokens. Roll-backs and drafts on a device need it.
  tombola_code (*roll_back)(void* context, int32_t count);
  /// The last call for each context, some time after its sequence has closed.
  void (*release)(void* context);
} tombola_processor;

/// What mirostat and adaptive-p have learnt. This struct will never grow.
typedef struct tombola_steering {
  float mirostat_mu;
  float adaptive_mean;
} tombola_steering;

typedef struct tombola_request {
  size_t struct_size;
  const char* params_json;  ///< A client's request body, ended by a NUL. Null is "{}".
  const tombola_token* prompt;
  size_t prompt_count;
  const tombola_token* output;  ///< To resume: the tokens generated so far.
  size_t output_count;
  const tombola_steering* steering;  ///< To resume: that of the last token's event, if it had one.
  const tombola_processor* processor;
  int64_t sample;                ///< The sample index of the first sequence.
  const tombola_params* params;  ///< From `tombola_parser_parse`, in place of `params_json`.
} tombola_request;

typedef struct tombola_admission {
  size_t struct_size;
  tombola_sequence sequence;  ///< The ids of further samples or beams count up from it.
  size_t sequence_count;
  uint64_t seed;
  /// One to a line, or "". Valid until this thread next opens, restores or submits, or ends.
  const char* warnings;
} tombola_admission;

// The parser: checks a body without a sampler. Any thread may use it, and its results -------------

enum { TOMBOLA_NO_TOP = -1 };

typedef struct tombola_parser_options {
  size_t struct_size;
  /// With one, parsing checks all that opening a request checks of its parameters.
  const tombola_vocabulary* vocabulary;
  const char* dialect;        ///< Such as "llama-server", for a body that names none.
  const char* defaults_json;  ///< A body. Its settings apply where a request has none.
  int32_t max_n;              ///< A request above one of these three is refused. 0 is no cap.
  int32_t max_beam_width;
  int32_t max_logprobs;  ///< TOMBOLA_NO_TOP is a cap of 0.
  int32_t max_tokens;    ///< A request above it, or without a limit, is lowered to it.
  /// Sets `count` to the number of tokens in the text, adding no start or end token, and writes
  /// them if they fit; if not, it is called again with room. With `special`, text that spells a
  /// special token becomes that token. Without this callback, text to tokenize is refused.
  tombola_code (*tokenize)(void* context, const char* text, size_t text_size, int32_t special,
                           tombola_token* tokens, size_t capacity, size_t* count);
  void* tokenize_context;        ///< It stays yours, and must outlive the parser.
  const char* const* host_keys;  ///< Keys that you apply yourself, such as "grammar".
  size_t host_key_count;
  int64_t refuse_unsupported;  ///< Refuses a body in place of listing `unsupported`.
} tombola_parser_options;

/// `options` may be null.
tombola_code tombola_parser_create(const tombola_parser_options* options, tombola_parser** parser);
void tombola_parser_destroy(tombola_parser* parser);
/// A null `json` is "{}". Only transformers' `max_length` and `min_length` use `prompt_count`.
tombola_code tombola_parser_parse(const tombola_parser* parser, const char* json,
                                  size_t prompt_count, tombola_params** params);

enum { TOMBOLA_NOT_SET = -2 };

/// Its pointers are valid until the parameters are destroyed.
typedef struct tombola_params_summary {
  size_t struct_size;
  int32_t n;
  int32_t beam_width;    ///< Above 1, the request takes this many sequences, and otherwise `n`.
  int32_t max_tokens;    ///< Or TOMBOLA_NOT_SET.
  int32_t logprobs;      ///< Or TOMBOLA_NOT_SET.
  const char* warnings;  ///< One to a line, as the admission will have them.
  const char*
      unsupported;  ///< The keys that would change the output and are not applied, likewise.
} tombola_params_summary;

tombola_code tombola_params_get(const tombola_params* params, tombola_params_summary* summary);
/// A JSON object with every parameter by its name. One that is not set is null.
tombola_code tombola_params_json(const tombola_params* params, tombola_buffer** json);
void tombola_params_destroy(tombola_params* params);

// Events: a list that calls refill. One thread uses it at a time ----------------------------------

enum {
  TOMBOLA_FINISH_NONE = 0,
  TOMBOLA_FINISH_STOP = 1,
  TOMBOLA_FINISH_LENGTH = 2,
  TOMBOLA_FINISH_ERROR = 3,
  TOMBOLA_FINISH_REPETITION = 4
};
enum { TOMBOLA_NO_TOKEN = -1 };

/// This struct will never grow.
typedef struct tombola_token_logprob {
  tombola_token token;
  float logprob;
} tombola_token_logprob;

/// Its pointers, and a hypothesis's, are valid until the list is refilled or destroyed.
typedef struct tombola_event {
  size_t struct_size;
  tombola_sequence sequence;
  tombola_token token;  ///< Or TOMBOLA_NO_TOKEN.
  int32_t finish;
  tombola_code code;    ///< Set with TOMBOLA_FINISH_ERROR.
  int32_t last;         ///< 0 if more tokens of the same row follow, from a draft.
  const char* message;  ///< For `code`. Never null.
  const char* text;     ///< Now safe to show. Never null, and followed by a NUL.
  size_t text_size;
  float logprob;
  int32_t rank;  ///< From 1, or 0 if logprobs were not asked for.
  const tombola_token_logprob* top;
  size_t top_count;
  const tombola_steering* steering;  ///< Null without mirostat and adaptive-p.
  tombola_sequence parent;           ///< If not 0, this beam continues that one.
  int32_t dropped;                   ///< This beam needs no row until it gets a parent.
  int32_t hypothesis_count;
  /// With TOMBOLA_FINISH_STOP, one of these three is the stop that matched.
  const tombola_token* stop_token;
  const tombola_token* stop_sequence;
  const char* stop_string;  ///< Followed by a NUL.
  size_t stop_size;         ///< The sequence's tokens, or the string's bytes.
  const float* entropy;     ///< In nats. Null without `return_entropy`.
  /// With `return_sampling_mask`, the tokens that survived the stages: ids in ascending order, or
  /// the words of a mask if `sampling_mask_is_bitmask`.
  const int32_t* sampling_mask;
  size_t sampling_mask_count;
  int64_t sampling_mask_is_bitmask;
  const float* token_logprobs;  ///< Of `logprob_token_ids`; negative infinity for a banned token.
  size_t token_logprob_count;
} tombola_event;

typedef struct tombola_hypothesis {
  size_t struct_size;
  const tombola_token* tokens;
  int32_t token_count;
  int32_t finish;
  const char* text;
  size_t text_size;
  double logprob;
  double score;
} tombola_hypothesis;

tombola_code tombola_events_create(tombola_events** events);
void tombola_events_destroy(tombola_events* events);
/// 0 for a null list, and after a call that failed.
size_t tombola_events_count(const tombola_events* events);
tombola_code tombola_events_get(const tombola_events* events, size_t index, tombola_event* event);
/// The results of the beam search that event `index` ends. `place` 0 is the best.
tombola_code tombola_events_hypothesis(const tombola_events* events, size_t index, size_t place,
                                       tombola_hypothesis* hypothesis);

// Your loop: the sampler. One thread uses it at a time --------------------------------------------

enum { TOMBOLA_F32 = 0, TOMBOLA_F16 = 1, TOMBOLA_BF16 = 2 };
enum { TOMBOLA_HOST = 0, TOMBOLA_DEVICE = 1 };

/// Rows at `data` with a stride, or a pointer for each row.
typedef struct tombola_logits {
  size_t struct_size;
  const void* data;
  size_t row_count;
  int64_t row_stride;               ///< In elements. 0 is the vocabulary's size.
  const void* const* row_pointers;  ///< In host memory. Replaces `data` and `row_stride`.
  int32_t dtype;
  int32_t memory;
  void* stream;  ///< The CUDA stream on which device logits are produced.
} tombola_logits;

/// What its pointers point to is borrowed as long as the logits are.
typedef struct tombola_row {
  size_t struct_size;  ///< The same in every row of a step.
  tombola_sequence sequence;
  size_t index;                ///< Its row of the logits. With a draft, the first of several.
  const int32_t* mask;         ///< In xgrammar's layout, where a set bit allows.
  const tombola_token* draft;  ///< To verify against rows `index` to `index + draft_count`.
  size_t draft_count;
  const float* draft_probabilities;  ///< Selects rejection sampling. Where the logits are.
  float* probabilities;              ///< Receives the final distribution. Where the logits are.
  /// These receive the token's logprob in that distribution, its entropy in nats, and the tokens
  /// that survived the stages, laid out as `mask` is. Where the logits are.
  float* processed_logprob;
  float* entropy;
  int32_t* sampling_mask;
  const tombola_token* forced_token;  ///< Read at once. The row reports as if it had drawn this.
} tombola_row;

typedef struct tombola_step {
  size_t struct_size;
  const tombola_logits* logits;
  const tombola_row* rows;
  size_t row_count;
  int32_t no_commit;             ///< The tokens are only reported.
  int32_t proposal;              ///< Marks a draft model's draws.
  uint32_t attempt;              ///< Counts the rejected draws at this position.
  int32_t mask_memory;           ///< TOMBOLA_HOST or TOMBOLA_DEVICE.
  tombola_token* device_tokens;  ///< Also receives the tokens, on the device and in stream order.
  /// Called in place of our launch, to launch a graph into which the draw was recorded.
  tombola_code (*launch_graph)(void* context);
  void* launch_context;
} tombola_step;

typedef struct tombola_sampler_options {
  size_t struct_size;
  const tombola_vocabulary* vocabulary;
  int32_t max_sequences;    ///< 0 is 256.
  int32_t max_device_rows;  ///< 0 is twice `max_sequences`.
  int32_t use_cuda;         ///< Accepts device logits.
  int32_t cuda_device;
  int64_t processor_timeout_us;  ///< 0 is one second.
  int64_t max_device_tokens;     ///< 0 is 131,072 for each of `max_sequences`.
} tombola_sampler_options;

tombola_code tombola_sampler_create(const tombola_runtime* runtime,
                                    const tombola_sampler_options* options,
                                    tombola_sampler** sampler);
/// Returns once no thread or device reads borrowed memory any more.
void tombola_sampler_destroy(tombola_sampler* sampler);

tombola_code tombola_sampler_open(tombola_sampler* sampler, const tombola_request* request,
                                  tombola_admission* admission);
tombola_code tombola_sampler_close(tombola_sampler* sampler, tombola_sequence sequence);
/// Whether a row for this sequence could be drawn with no wait for its plan.
tombola_code tombola_sampler_ready(tombola_sampler* sampler, tombola_sequence sequence,
                                   int32_t* ready);

/// Draws a step, and gives its events in row order. The logits are borrowed until it returns. If it
/// fails, nothing happened; a row's own failure is in its event.
tombola_code tombola_sampler_sample(tombola_sampler* sampler, const tombola_step* step,
                                    tombola_events* events);
/// Starts a step. A row's logits are borrowed until its last event has been received.
tombola_code tombola_sampler_post(tombola_sampler* sampler, const tombola_step* step);
/// The events of posted rows that have finished. Waits up to `timeout_us` for the first.
tombola_code tombola_sampler_receive(tombola_sampler* sampler, int64_t timeout_us,
                                     tombola_events* events);
/// Polls as readable when `receive` has work. The sampler owns it.
tombola_code tombola_sampler_descriptor(tombola_sampler* sampler, int* descriptor);

/// Appends any token to a sequence, and gives one event.
tombola_code tombola_sampler_commit(tombola_sampler* sampler, tombola_sequence sequence,
                                    tombola_token token, tombola_events* events);
enum { TOMBOLA_SAME_SAMPLE = -1 };
tombola_code tombola_sampler_fork(tombola_sampler* sampler, tombola_sequence sequence,
                                  int32_t sample, tombola_sequence* copy);
tombola_code tombola_sampler_roll_back(tombola_sampler* sampler, tombola_sequence sequence,
                                       int32_t count);
/// The raw logprob of `tokens[i]` in row `i`, with the best `top` tokens.
tombola_code tombola_sampler_score(tombola_sampler* sampler, const tombola_logits* logits,
                                   const tombola_token* tokens, size_t token_count, int32_t top,
                                   tombola_events* events);
/// The events that `request` would have had if it had drawn `tokens[i]` from row `i`. It takes no
/// processor: for masks, sample rows with a `forced_token`.
tombola_code tombola_sampler_score_request(tombola_sampler* sampler, const tombola_request* request,
                                           const tombola_logits* logits,
                                           const tombola_token* tokens, size_t token_count,
                                           tombola_events* events);
/// Writes the sequences' edits and masks into their rows. The one call that writes logits.
tombola_code tombola_sampler_edit_in_place(tombola_sampler* sampler, const tombola_step* step);
/// Records the device draw into the CUDA graph that `stream` is capturing.
tombola_code tombola_sampler_record(tombola_sampler* sampler, int32_t rows, void* stream);

/// All of a sequence's state, for any process to restore. The sequence stays open.
tombola_code tombola_sampler_snapshot(tombola_sampler* sampler, tombola_sequence sequence,
                                      tombola_buffer** snapshot);
/// `processor` is a fresh one if the original had one, and otherwise null.
tombola_code tombola_sampler_restore(tombola_sampler* sampler, const void* bytes, size_t size,
                                     const tombola_processor* processor,
                                     tombola_admission* admission);

// Array steps: a sampler's steps whose inputs and results are arrays ------------------------------

enum { TOMBOLA_I32 = 0, TOMBOLA_I64 = 1, TOMBOLA_U8 = 2 };
enum {
  TOMBOLA_ENTRY_OK = 0,
  TOMBOLA_ENTRY_SKIPPED = 1,
  TOMBOLA_ENTRY_ENDED = 2,
  TOMBOLA_ENTRY_NO_SEQUENCE = 3,
  TOMBOLA_ENTRY_BAD_INDEX = 4,
  TOMBOLA_ENTRY_BAD_DRAFT = 5,
  TOMBOLA_ENTRY_BAD_PARENT = 6,
  TOMBOLA_ENTRY_NO_ROOM = 7,
  TOMBOLA_ENTRY_REPEATED = 8,  ///< From here on, the sequence has failed.
  TOMBOLA_ENTRY_BAD_LOGITS = 9,
  TOMBOLA_ENTRY_NO_CANDIDATE = 10,
  TOMBOLA_ENTRY_FAILED = 11
};

/// A contiguous array, or none if `data` is null. This struct will never grow.
typedef struct tombola_integers {
  const void* data;
  int32_t type;
  int32_t memory;
} tombola_integers;

/// The fields are those of `ArrayStep` in <tombola/array_step.hpp>, which describes them.
typedef struct tombola_array_step {
  size_t struct_size;
  const tombola_logits* logits;
  size_t size;
  tombola_integers slots, skip, index, drafts, parents;
  const int32_t* mask;
  int32_t mask_words, mask_memory;
  const float* draft_probabilities;
  const void* draft_logits;
  int64_t draft_stride;
  int32_t draft_width, draft_dtype;
  void* tokens;
  int64_t token_type;
  int32_t *counts, *status, *path, *ranks, *top_tokens, *sampling_mask;
  float *logprobs, *top_logprobs, *token_logprobs, *processed_logprob, *entropy;
  int32_t top_width, named_width;
} tombola_array_step;

tombola_code tombola_sampler_device_bytes(const tombola_sampler_options* options, int64_t* bytes);
/// Gives an event for each request: its first `sequence`, with any warnings as `text`, or else its
/// error. `slots` may be null, and so may `seeds`, which receives those of the accepted requests.
tombola_code tombola_sampler_open_batch(tombola_sampler* sampler,
                                        const tombola_request* const* requests,
                                        const int32_t* slots, size_t count, void* stream,
                                        tombola_events* outcomes, uint64_t* seeds);
tombola_code tombola_sampler_place(tombola_sampler* sampler, tombola_sequence sequence,
                                   int32_t slot, void* stream);
tombola_code tombola_sampler_close_batch(tombola_sampler* sampler,
                                         const tombola_sequence* sequences, size_t count);
tombola_code tombola_sampler_step(tombola_sampler* sampler, const tombola_array_step* step);

// Our loop: the generator. Any thread may submit and cancel; one at a time may receive ------------

/// Consecutive tokens of one sequence, which start where its last chunk ended.
typedef struct tombola_chunk {
  size_t struct_size;
  tombola_sequence sequence;
  const tombola_token* tokens;
  size_t token_count;
  int32_t position;      ///< Of the first token, from the start of the prompt.
  int32_t wants_logits;  ///< For the last token.
  /// If the model offers `device_tokens`, the chunk's one token may be here in place of `tokens`.
  const tombola_token* device_token;
} tombola_chunk;

/// Your forward pass. All calls come from one thread at a time, and may not call the generator.
typedef struct tombola_model {
  size_t struct_size;
  void* context;  ///< It stays yours, and must outlive the generator.
  /// Required. Borrows the chunks, and fills in the zeroed `logits` with a row for each chunk that
  /// wants one. The rows, and a list of pointers to them, must stay valid until the next call.
  tombola_code (*forward)(void* context, const tombola_chunk* const* chunks, size_t chunk_count,
                          tombola_logits* logits);
  /// Frees the KV cache of a sequence that has ended.
  void (*release)(void* context, tombola_sequence sequence);
  /// Makes room for the sequence to grow to `length` tokens. TOMBOLA_BUSY makes it wait.
  tombola_code (*reserve)(void* context, tombola_sequence sequence, int32_t length);
  /// Copies a KV cache. Beam search needs it.
  tombola_code (*fork)(void* context, tombola_sequence from, tombola_sequence to);
  /// Lends device memory for `count` tokens, so that passes can be queued ahead.
  tombola_token* (*device_tokens)(void* context, int32_t count);
  int64_t keeps_previous_logits;  ///< Logits outlive one more pass, as half-batches need.
} tombola_model;

typedef struct tombola_generator_options {
  size_t struct_size;
  const tombola_vocabulary* vocabulary;
  int32_t max_sequences;        ///< 0 is 256.
  int32_t max_batch_sequences;  ///< 0 is 64.
  int32_t max_batch_tokens;     ///< 0 is 512.
  int32_t max_context_tokens;   ///< 0 is 4,194,304.
  int32_t max_unread_events;    ///< 0 is 4,096.
  int32_t use_cuda;             ///< The model returns device logits.
  int32_t cuda_device;
  int32_t on_caller_thread;     ///< The model runs inside `receive`.
  int64_t half_batches;         ///< One half of the batch is drawn while the model runs the other.
  int64_t prompt_placeholders;  ///< The model takes prompt ids outside the vocabulary.
} tombola_generator_options;

tombola_code tombola_generator_create(const tombola_runtime* runtime, const tombola_model* model,
                                      const tombola_generator_options* options,
                                      tombola_generator** generator);
/// Waits for the forward pass in progress, then releases every sequence.
void tombola_generator_destroy(tombola_generator* generator);

/// Each sequence of an accepted request gets exactly one event with a `finish`.
tombola_code tombola_generator_submit(tombola_generator* generator, const tombola_request* request,
                                      tombola_admission* admission);
tombola_code tombola_generator_cancel(tombola_generator* generator, tombola_sequence sequence);
/// The events that are waiting. Waits up to `timeout_us` for the first.
tombola_code tombola_generator_receive(tombola_generator* generator, int64_t timeout_us,
                                       tombola_events* events);
/// Polls as readable when `receive` has work. The generator owns it.
tombola_code tombola_generator_descriptor(tombola_generator* generator, int* descriptor);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif
