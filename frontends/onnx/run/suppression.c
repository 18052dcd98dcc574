/* NonMaxSuppression. Each choice depends on all those before it, and the host needs their count, so
 * the host makes them.
 *
 * Kept boxes are filed in strips by their left edge. No box is wider than a strip, so one can meet
 * only those of its own strip and of the two beside it. That matters where a model moves each
 * class's boxes far from the others, to suppress all classes in one call. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

enum { BOXES, SCORES, MOST_KEPT, IOU_THRESHOLD, SCORE_THRESHOLD };
enum { LOW_X, LOW_Y, HIGH_X, HIGH_Y, AREA, SIDE_COUNT };
enum { GROUP = 8 };

/* Kept boxes lie side by side, so that one is compared with several at once. A zeroed place has no
 * area, and suppresses nothing. */
typedef struct box_group {
  float sides[SIDE_COUNT][GROUP];
  uint32_t count;
  const struct box_group *older; /* in its strip */
} box_group;

typedef struct choice {
  int64_t batch, class_index, box;
} choice;

typedef struct suppression {
  pml_onnx_tensor boxes, scores;
  bool centred, has_score_threshold;
  float iou_threshold, score_threshold;
  uint32_t most_kept;
  arena pool;
  uint64_t *candidates;        /* falling score, and then rising index */
  box_group *groups, **strips; /* each strip's newest group; the first and the last stay empty */
  uint32_t group_count, strip_count;
  double left, strips_per_unit;
  ARENA_LIST(choice) choices;
} suppression;

static float float_at(const pml_onnx_tensor *tensor, uint64_t index) {
  float value;
  memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
  return value;
}

static void read_box(const suppression *s, uint64_t index, float out_box[SIDE_COUNT]) {
  for (uint32_t axis = 0; axis < 2; axis++) {
    float a = float_at(&s->boxes, 4 * index + axis), b = float_at(&s->boxes, 4 * index + 2 + axis);
    out_box[LOW_X + axis] = s->centred ? a - b / 2 : MIN(a, b);
    out_box[HIGH_X + axis] = s->centred ? a + b / 2 : MAX(a, b);
  }
  out_box[AREA] = (out_box[HIGH_X] - out_box[LOW_X]) * (out_box[HIGH_Y] - out_box[LOW_Y]);
}

static bool suppresses(const box_group *kept, const float box[SIDE_COUNT], float threshold) {
  const float(*sides)[GROUP] = kept->sides;
  int32_t any = 0;
  for (uint32_t i = 0; i < GROUP; i++) {
    float width = MIN(sides[HIGH_X][i], box[HIGH_X]) - MAX(sides[LOW_X][i], box[LOW_X]);
    float height = MIN(sides[HIGH_Y][i], box[HIGH_Y]) - MAX(sides[LOW_Y][i], box[LOW_Y]);
    float shared = width * height;
    any |=
        (width > 0) & (height > 0) & (shared / (sides[AREA][i] + box[AREA] - shared) > threshold);
  }
  return any;
}

static int compare_keys(const void *a, const void *b) {
  uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
  return (first > second) - (first < second);
}

static uint32_t rank_candidates(const suppression *s, uint64_t first_score) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < s->scores.sizes[2]; i++) {
    pml_scalar score = {.float32 = float_at(&s->scores, first_score + i) + 0.0f};
    if (s->has_score_threshold && !(score.float32 > s->score_threshold)) continue;
    uint32_t falling = score.uint32 >> 31 ? score.uint32 : score.uint32 ^ INT32_MAX;
    s->candidates[count++] = (uint64_t)falling << 32 | i;
  }
  qsort(s->candidates, count, sizeof *s->candidates, compare_keys);
  return count;
}

static void lay_strips(suppression *s, uint64_t first_box, uint32_t count) {
  double right = -INFINITY, widest = 0;
  s->left = INFINITY;
  for (uint32_t i = 0; i < count; i++) {
    float box[SIDE_COUNT];
    read_box(s, first_box + (uint32_t)s->candidates[i], box);
    double width = (double)box[HIGH_X] - box[LOW_X];
    s->left = MIN(s->left, box[LOW_X]), right = MAX(right, box[LOW_X]);
    widest = isnan(width) ? INFINITY : MAX(widest, width);
  }
  double span = right - s->left, fitting = span / (widest * 1.001);
  s->strip_count = fitting >= 1 ? (uint32_t)MIN(fitting, (double)divide_up(count, GROUP)) : 1;
  s->strips_per_unit = s->strip_count / span;
  s->group_count = 0;
  memset(s->strips, 0, (s->strip_count + 2) * sizeof(void *));
}

static box_group **strip_of(const suppression *s, const float box[SIDE_COUNT]) {
  if (s->strip_count == 1) return s->strips + 1;
  uint32_t strip = (uint32_t)((box[LOW_X] - s->left) * s->strips_per_unit);
  return s->strips + 1 + MIN(strip, s->strip_count - 1);
}

static bool try_to_keep(suppression *s, const float box[SIDE_COUNT]) {
  static const int neighbours[] = {0, -1, 1};
  box_group **strip = strip_of(s, box);
  for (size_t i = 0; i < COUNT_OF(neighbours); i++)
    for (const box_group *kept = strip[neighbours[i]]; kept; kept = kept->older)
      if (suppresses(kept, box, s->iou_threshold)) return false;
  if (!*strip || (*strip)->count == GROUP) {
    s->groups[s->group_count] = (box_group){.older = *strip};
    *strip = &s->groups[s->group_count++];
  }
  for (uint32_t side = 0; side < SIDE_COUNT; side++)
    (*strip)->sides[side][(*strip)->count] = box[side];
  (*strip)->count++;
  return true;
}

static void choose_in_class(suppression *s, uint32_t batch, uint32_t class_index) {
  uint64_t box_count = s->scores.sizes[2];
  uint32_t count =
      rank_candidates(s, ((uint64_t)batch * s->scores.sizes[1] + class_index) * box_count);
  if (count) lay_strips(s, batch * box_count, count);
  for (uint32_t i = 0, kept = 0; i < count && kept < s->most_kept; i++) {
    uint32_t index = (uint32_t)s->candidates[i];
    float box[SIDE_COUNT];
    read_box(s, batch * box_count + index, box);
    if (!try_to_keep(s, box)) continue;
    kept++;
    (void)ARENA_PUSH(&s->pool, &s->choices, ((choice){batch, class_index, index}));
  }
}

static pml_status read_settings(const host_call *self, suppression *s) {
  TRY(host_read_tensor(self, BOXES, &s->boxes));
  TRY(host_read_tensor(self, SCORES, &s->scores));
  const uint32_t *sizes = s->boxes.sizes;
  if (s->boxes.type != PML_FLOAT32 || s->scores.type != PML_FLOAT32 || s->boxes.rank != 3 ||
      s->scores.rank != 3 || sizes[2] != 4 || s->scores.sizes[0] != sizes[0] ||
      s->scores.sizes[2] != sizes[1])
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                   "it needs float32 boxes [batch, box, 4] and scores [batch, class, box]");
  double most = 0, iou = 0, score = 0;
  TRY(host_read_number(self, MOST_KEPT, &most));
  TRY(host_read_number(self, IOU_THRESHOLD, &iou));
  TRY(host_read_number(self, SCORE_THRESHOLD, &score));
  if (!(iou >= 0 && iou <= 1))
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                   "iou_threshold is %g; it must be from 0 to 1", iou);
  s->most_kept = (uint32_t)fmin(fmax(most, 0), sizes[1]);
  s->iou_threshold = (float)iou, s->score_threshold = (float)score;
  s->has_score_threshold = host_input_at(self, SCORE_THRESHOLD);
  s->centred = self->work->mode;
  return PML_OK;
}

static pml_status choose(const host_call *self, suppression *s) {
  s->candidates = ARENA_NEW(&s->pool, uint64_t, s->boxes.sizes[1]);
  uint64_t most_strips = divide_up(s->boxes.sizes[1], GROUP);
  s->strips = ARENA_NEW(&s->pool, box_group *, most_strips + 2);
  s->groups = ARENA_NEW(&s->pool, box_group, s->most_kept / GROUP + most_strips);
  for (uint32_t batch = 0; s->most_kept && batch < s->scores.sizes[0]; batch++)
    for (uint32_t i = 0; i < s->scores.sizes[1] && !s->pool.failed; i++)
      choose_in_class(s, batch, i);
  if (s->pool.failed) return out_of_memory();
  pml_onnx_tensor form = {PML_INT64, .rank = 2, .sizes = {s->choices.count, 3}};
  void *memory;
  TRY(host_make_output(self, 0, &form, &memory));
  if (s->choices.count) memcpy(memory, s->choices.items, s->choices.count * sizeof(choice));
  return PML_OK;
}

pml_status run_suppression(const host_call *self) {
  suppression s = {.pool.allocator = &self->r->model->allocator};
  TRY(read_settings(self, &s));
  pml_status status = choose(self, &s);
  arena_release(&s.pool);
  return status;
}
