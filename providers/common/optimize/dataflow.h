/* Who writes and who reads each buffer, for the length of one pass.
 *
 * Until write_through_copies, all writers of a buffer come before all of its readers, so a step can
 * be moved later, or have its inputs read later, without changing any value. */
#ifndef COMMON_OPTIMIZE_DATAFLOW_H
#define COMMON_OPTIMIZE_DATAFLOW_H

#include "providers/common/edit.h"

typedef struct buffer_access {
  struct buffer_access *next; /* in program order */
  ir_step *step;
  ir_view *view;
  uint32_t position;
} buffer_access;

typedef struct buffer_use {
  uint32_t write_count, read_count; /* of views; kept up to date by the functions below */
  uint32_t writer;                  /* the position of the last */
  buffer_access *accesses;          /* as the pass found them */
} buffer_use;

typedef struct dataflow {
  ir_program *program;
  arena scratch;
  ir_steps steps; /* by position; null once removed */
  uint32_t buffer_count;
  buffer_use *uses;
  bool re_emitted; /* the pass has appended the steps to the program itself */
} dataflow;

/* Takes the program's steps, less those whose results nothing reads. False means out of memory. */
bool dataflow_begin(ir_program *program, dataflow *flow);
void dataflow_end(dataflow *flow);

/* The only step that gives the view's buffer its contents, or null. */
ir_step *dataflow_producer(const dataflow *flow, const ir_view *view);

/* Whether the view's buffer is an intermediate that is read only through `reader`'s views. */
bool dataflow_is_sole_reader(const dataflow *flow, const ir_step *reader, const ir_view *view);

/* Adds 1 or -1 to the read count of everything that the step reads. */
void dataflow_count_reads(dataflow *flow, const ir_step *step, int change);

void dataflow_remove(dataflow *flow, uint32_t position);

/* Puts a copy of `step` in the place of another, if the target accepts it. */
bool dataflow_replace(dataflow *flow, uint32_t position, const ir_step *step);

/* ir_view_translate for one of a step's own views. */
bool dataflow_translate(const ir_step *step, const ir_view *view, const ir_view *from,
                        const ir_view *to, ir_view *out_view);

/* Translates every access to the buffer of `from`, but those of `except`, to the paired elements of
 * `to`; or none, if one cannot be. With `commit` false it only answers. */
bool dataflow_move_buffer(dataflow *flow, const ir_view *from, const ir_view *to,
                          const ir_step *except, bool commit);

bool target_accepts(const ir_program *program, const ir_step *step);

#endif
