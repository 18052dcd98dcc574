/* Attention and rotary embedding on {batch, head, token, feature}, for every way of spelling them.
 */
#ifndef ONNX_MAPPING_ATTEND_H
#define ONNX_MAPPING_ATTEND_H

#include "frontends/onnx/mapping/compose.h"

enum { BATCH, HEAD, TOKEN, FEATURE, ATTENTION_RANK };

/* Between that form and {batch, token, head * feature}. */
operand *split_heads(mapper *m, operand *x, uint32_t head_count);
operand *merge_heads(mapper *m, operand *x);

/* Repeats each head in place, until there are `heads`. */
operand *repeat_heads(mapper *m, operand *x, uint32_t heads);

/* Turns the first `width` features in pairs. The tables broadcast to {batch, 1, token, pair}. */
operand *rotate(mapper *m, operand *x, operand *cosine, operand *sine, uint32_t width,
                bool interleaved);

enum { UNLIMITED = -1 };

/* As the Attention operator has them. Optional operands are null, and broadcast. */
typedef struct attention {
  operand *query, *key, *value, *mask;
  operand *key_counts, *query_offsets; /* of any integer type */
  double scale;
  float soft_cap;
  int64_t left_window, right_window;
  bool zeroes_nan_rows;
  element_type softmax_type; /* 0 for the query's */
} attention;

/* As one operator. Null if the first adapter lacks that, since it may have the parts. */
operand *attend_at_once(mapper *m, attention parts);

typedef enum attention_stage { SCALED, CAPPED, MASKED, WEIGHTS, STAGE_COUNT } attention_stage;
operand *attend_in_stages(mapper *m, attention parts, operand *out_stages[STAGE_COUNT]);

/* The first where it can be. */
operand *attend(mapper *m, attention parts);

/* The mask, the counts and the windows as one term to add to the scores, or null. */
operand *attention_bias(mapper *m, const attention *parts);

/* 0 where `allowed` is true, and elsewhere `value`. */
operand *bias_allowing(mapper *m, operand *allowed, element_type type, double value);

#endif
