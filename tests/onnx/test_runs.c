/* Runs of a model with a growing cache and two segments. The "threads" preset runs it under
 * ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/try.h"
#include <portml/onnx.h>

#include "tests/onnx/budget.h"
#include "tests/support/descs.h"

enum { HEADS = 2, WIDTH = 4, MOST_ROWS = 300, THREADS = 4 };

/* Replaces `*cache` by one that has another row, of `value`. A failure leaves it. */
static pml_status append_row(pml_onnx_model *model, pml_onnx_array **cache, float value) {
  float row[HEADS * WIDTH];
  for (uint32_t i = 0; i < HEADS * WIDTH; i++) row[i] = value;
  pml_onnx_tensor inputs[] = {{PML_FLOAT32, .rank = 3, .sizes = {HEADS, 0, WIDTH}},
                              {PML_FLOAT32, .rank = 3, .sizes = {HEADS, 1, WIDTH}, .data = row}};
  pml_onnx_run_desc desc = {sizeof desc, .input_count = 2, .inputs = inputs,
                            .input_arrays = (pml_onnx_array *[]){*cache, NULL}};
  pml_onnx_array *outputs[2];
  TRY(pml_onnx_model_run(model, &desc, outputs));
  pml_onnx_array_release(outputs[1]);
  pml_onnx_array_release(*cache);
  *cache = outputs[0];
  return PML_OK;
}

/* Whether it has `count` rows: a first of 1, and then `start` + 1, `start` + 2 and so on. */
static bool counts_from(const pml_onnx_array *cache, uint32_t count, uint32_t start) {
  float values[HEADS * MOST_ROWS * WIDTH];
  if (pml_onnx_array_get_tensor(cache)->sizes[1] != count ||
      pml_onnx_array_read(cache, NULL, NULL, values) != PML_OK)
    return false;
  for (uint32_t i = 0; i < HEADS * count * WIDTH; i++) {
    uint32_t row = i / WIDTH % count;
    if (values[i] != (float)(row ? start + row : 1)) return false;
  }
  return true;
}

static void any_allocation_of_a_run_may_fail(void **state) {
  for (int64_t turn = 0;; turn++) {
    budget account = {INT64_MAX, turn % 2};
    pml_allocator allocator = {&account, allocate_within, free_within};
    pml_onnx_model_desc desc = {sizeof desc, .allocator = &allocator};
    pml_onnx_model *model;
    assert_ok(pml_onnx_model_open(*state, CACHE, &desc, &model));
    account.left = turn / 2;
    pml_onnx_array *cache = NULL;
    bool has_failed = false;
    for (uint32_t row = 1; row <= 4; row++) {
      pml_status status = append_row(model, &cache, (float)row);
      has_failed |= account.left < 0;
      if (status == PML_OK) continue;
      assert_int_equal(status, PML_ERROR_OUT_OF_MEMORY);
      account.left = INT64_MAX;
      assert_ok(append_row(model, &cache, (float)row));
    }
    pml_onnx_model_close(model);
    assert_true(counts_from(cache, 4, 1));
    pml_onnx_array_release(cache);
    assert_int_equal(account.live, 0);
    if (!has_failed) return;
  }
}

typedef struct branch {
  pthread_t thread;
  pml_onnx_model *model;
  pml_onnx_array *cache;
  uint32_t start;
  atomic_uint *running;
  pml_status status;
} branch;

static void *grow(void *argument) {
  branch *self = argument;
  for (uint32_t row = 1; row < MOST_ROWS && self->status == PML_OK; row++) do
      self->status = append_row(self->model, &self->cache, (float)(self->start + row));
    while (self->status == PML_ERROR_CANCELLED);
  atomic_fetch_sub(self->running, 1);
  return NULL;
}

static void branches_grow_at_once_despite_cancelling_and_eviction(void **state) {
  pml_onnx_model_desc desc = {sizeof desc, .variant_limit = 2};
  pml_onnx_model *model;
  pml_onnx_array *root = NULL;
  assert_ok(pml_onnx_model_open(*state, CACHE, &desc, &model));
  assert_ok(append_row(model, &root, 1));
  atomic_uint running = THREADS;
  branch branches[THREADS];
  for (uint32_t i = 0; i < THREADS; i++) {
    pml_onnx_array_retain(root);
    branches[i] = (branch){.model = model, .cache = root, .start = 1000 * i, .running = &running};
    assert_int_equal(pthread_create(&branches[i].thread, NULL, grow, &branches[i]), 0);
  }
  for (uint32_t turn = 0; turn < 1000 && atomic_load(&running); turn++) {
    pml_onnx_model_cancel(model);
    assert_true(counts_from(root, 1, 0));
    sched_yield();
  }
  for (uint32_t i = 0; i < THREADS; i++) {
    pthread_join(branches[i].thread, NULL);
    assert_int_equal(branches[i].status, PML_OK);
    assert_true(counts_from(branches[i].cache, MOST_ROWS, branches[i].start));
    pml_onnx_array_release(branches[i].cache);
  }
  pml_onnx_array_release(root);
  pml_onnx_model_close(model);
}

static void misuse_of_runs_and_arrays_is_named(void **state) {
  const pml_status invalid = PML_ERROR_INVALID_ARGUMENT;
  static const float values[HEADS * WIDTH];
  const pml_onnx_tensor row = {PML_FLOAT32, .rank = 3, .sizes = {HEADS, 1, WIDTH}, .data = values};
  pml_onnx_tensor inputs[] = {row, row};
  pml_onnx_run_desc desc = {sizeof desc, .input_count = 2, .inputs = inputs};
  pml_onnx_model *model;
  pml_onnx_array *arrays[2];
  assert_ok(pml_onnx_model_open(*state, CACHE, NULL, &model));
  assert_fails(pml_onnx_model_run(model, &(pml_onnx_run_desc){0}, arrays), invalid, "struct_size");
  assert_fails(pml_onnx_model_run(model, &desc, NULL), invalid, "present");
  inputs[1].data = NULL;
  assert_fails(pml_onnx_model_run(model, &desc, arrays), invalid, "'rows' is null");
  pml_onnx_model_close(model);

  float read[2 * HEADS * WIDTH];
  assert_ok(pml_onnx_array_create(*state, &row, arrays));
  assert_fails(pml_onnx_array_read(arrays[0], NULL, (uint32_t[]){HEADS, 2, WIDTH}, read), invalid,
               "axis 1");
  pml_onnx_array_release(arrays[0]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_allocation_of_a_run_may_fail),
      cmocka_unit_test(branches_grow_at_once_despite_cancelling_and_eviction),
      cmocka_unit_test(misuse_of_runs_and_arrays_is_named)};
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
