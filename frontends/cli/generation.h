/* A decoder's loop: a prompt, then a token at a time, with the cache left on the device. */
#ifndef FRONTENDS_CLI_GENERATION_H
#define FRONTENDS_CLI_GENERATION_H

#include "frontends/cli/model.h"

typedef struct generation {
  uint32_t token_count; /* after the first, which the prompt gives */
  uint32_t ids, logits; /* an input and an output */
  struct decoder_input *inputs;
  double first_token_ms, later_tokens_ms; /* of the last run */
} generation;

/* Finds what the inputs are by their names, and takes from --dim the sizes that the loop decides.
 * A `prompt_length` of 0 leaves that one free. */
pml_status generation_plan(model *opened, uint32_t token_count, uint32_t prompt_length,
                           generation *out_plan);

/* Reads each token's logits, as a sampler would, but always goes on with the prompt's last token.
 */
pml_status generation_run(generation *plan, model *bound);

#endif
