/* Pooling. Vectors run along "lanes": an axis that the window does not slide over or, where those
 * are few, the last one that it does. A unit is a box of outputs for a block of lanes. A side whose
 * lanes are not contiguous, or not of the register type, passes through scratch memory. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/fold.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"
#include "providers/cpu/vector.h"

enum { INPUT, OUTPUT };

typedef struct slide {
  int64_t lengths[2], strides[2]; /* of the input and the output */
  int64_t taps, step, dilation, padding;
  int64_t box, box_count;
  uint32_t label_stride;
} slide;

typedef struct pool_kernel {
  cpu_unit_kernel units;
  cpu_fold fold;
  slide slides[3];
  cpu_axes channels;
  size_t lanes, lane_blocks; /* in a block, and blocks along channels.inner */
  bool is_staged[2];
  /* One lane with a short step: every position along the last axis is folded, and some are kept. */
  bool oversamples;
  size_t sizes[2], scratch_offsets[3];
} pool_kernel;

/* Positions [first, end) of a tensor. `data` is at `first`, and strides are in elements. */
typedef struct box {
  char *data;
  int64_t first[3], end[3], strides[3];
} box;

/* Neighbouring outputs whose windows have the same taps inside the input. */
typedef struct run {
  int64_t first, count, first_tap, tap_count;
} run;

static run find_run(const slide *axis, int64_t first, int64_t end) {
  int64_t origin = first * axis->step - axis->padding;
  int64_t room = axis->lengths[INPUT] - 1 - origin - (axis->taps - 1) * axis->dilation;
  if (origin >= 0 && room >= 0)
    return (run){first, MIN(end - first, room / axis->step + 1), 0, axis->taps};
  int64_t first_tap = origin < 0 ? (int64_t)divide_up(-origin, axis->dilation) : 0;
  int64_t end_tap = axis->taps - (room < 0 ? (int64_t)divide_up(-room, axis->dilation) : 0);
  return (run){first, 1, first_tap, MAX(0, end_tap - first_tap)};
}

static double divisor_of(const ir_window *window, const cpu_taps *taps) {
  if (window->function == IR_POOL_PADDED_AVERAGE)
    return (double)window->sizes[0] * window->sizes[1] * window->sizes[2];
  size_t count = taps->counts[0] * taps->counts[1] * taps->counts[2];
  return window->function == IR_POOL_AVERAGE ? (double)count : 0;
}

static void pool_runs(const cpu_call *call, const box *from, const box *to, const run *runs,
                      size_t lanes, char *spare) {
  const pool_kernel *pool = call->kernel;
  const ptrdiff_t size = pool->fold.size;
  cpu_fold_grid grid = {to->data, from->data, .columns = lanes, .start = &pool->fold.identity};
  cpu_fold_axis axes[3];
  for (int i = 0; i < 3; i++) {
    const slide *axis = &pool->slides[i];
    int64_t reach = runs[i].first_tap * axis->dilation;
    int64_t position = runs[i].first * axis->step - axis->padding + reach;
    if (runs[i].tap_count)
      grid.from = cpu_advance(grid.from, (position - from->first[i]) * from->strides[i], size);
    grid.to = cpu_advance(grid.to, (runs[i].first - to->first[i]) * to->strides[i], size);
    axes[i] = (cpu_fold_axis){runs[i].count, to->strides[i] * size,
                              runs[i].count > 1 ? from->strides[i] * axis->step * size : 0};
    grid.taps.counts[i] = runs[i].tap_count;
    grid.taps.strides[i] = runs[i].tap_count > 1 ? from->strides[i] * axis->dilation * size : 0;
    grid.taps.first_label += (uint32_t)reach * axis->label_stride;
    grid.taps.label_strides[i] = (uint32_t)axis->dilation * axis->label_stride;
  }
  grid.planes = axes[1];
  grid.rows = axes[2];
  grid.divisor = divisor_of(&call->step->window, &grid.taps);
  if (!pool->oversamples || runs[2].count == 1) {
    cpu_fold_down(&pool->fold, &grid);
    return;
  }
  cpu_tile kept = {grid.to, to->strides[1], to->strides[2]};
  grid.columns = (runs[2].count - 1) * pool->slides[2].step + 1;
  grid.rows.count = 1;
  grid.to = spare;
  grid.planes.to_stride = (ptrdiff_t)grid.columns * size;
  cpu_fold_down(&pool->fold, &grid);
  cpu_copy_tile(&kept, &(cpu_tile){spare, grid.columns, pool->slides[2].step}, size, runs[1].count,
                runs[2].count);
}

static void pool_box(const cpu_call *call, const box *from, const box *to, size_t lanes,
                     char *spare) {
  const slide *slides = ((const pool_kernel *)call->kernel)->slides;
  run runs[3];
  for (int64_t d = to->first[0]; d < to->end[0]; d++) {
    runs[0] = find_run(&slides[0], d, d + 1);
    for (int64_t h = to->first[1]; h < to->end[1]; h += runs[1].count) {
      runs[1] = find_run(&slides[1], h, to->end[1]);
      for (int64_t w = to->first[2]; w < to->end[2]; w += runs[2].count) {
        runs[2] = find_run(&slides[2], w, to->end[2]);
        pool_runs(call, from, to, runs, lanes, spare);
      }
    }
  }
}

/* The same positions, dense in scratch memory with their lanes last. */
static box staged_like(const box *place, size_t lanes, char *memory) {
  box staged = *place;
  staged.data = memory;
  int64_t stride = (int64_t)lanes;
  for (int i = 2; i >= 0; stride *= place->end[i] - place->first[i], i--)
    staged.strides[i] = stride;
  return staged;
}

/* Loads the input's box into its staged copy, or stores the output's from its own. */
static void transfer(const cpu_call *call, int side, const box *place, const box *staged,
                     size_t lanes) {
  const pool_kernel *pool = call->kernel;
  int64_t counts[3];
  for (int i = 0; i < 3; i++) counts[i] = place->end[i] - place->first[i];
  for (int i = 1; i >= 0 && place->strides[i] == counts[2] * place->strides[2]; i--) {
    counts[2] *= counts[i];
    counts[i] = 1;
  }
  size_t rows = lanes > 1 ? counts[2] : 1, columns = lanes > 1 ? lanes : (size_t)counts[2];
  for (int64_t d = 0; d < counts[0]; d++) {
    for (int64_t h = 0; h < counts[1]; h++) {
      cpu_tile tile = {cpu_advance(place->data, d * place->strides[0] + h * place->strides[1],
                                   pool->sizes[side]),
                       place->strides[2],
                       lanes > 1 ? pool->channels.inner.strides[side] : place->strides[2]};
      void *registers = cpu_advance(staged->data, d * staged->strides[0] + h * staged->strides[1],
                                    pool->fold.size);
      if (side == INPUT)
        cpu_load_tile(registers, columns, &tile, call->step->inputs[0].type, rows, columns);
      else
        cpu_store_tile(&tile, call->step->outputs[0].type, registers, columns, rows, columns);
    }
  }
}

/* Finds a unit's boxes, and returns how many lanes it has. */
static size_t locate_unit(const cpu_call *call, uint64_t unit, box *out_boxes) {
  const pool_kernel *pool = call->kernel;
  box *from = &out_boxes[INPUT], *to = &out_boxes[OUTPUT];
  for (int i = 2; i >= 0; i--) {
    const slide *axis = &pool->slides[i];
    to->first[i] = (int64_t)(unit % axis->box_count) * axis->box;
    to->end[i] = MIN(to->first[i] + axis->box, axis->lengths[OUTPUT]);
    int64_t first = to->first[i] * axis->step - axis->padding;
    int64_t last =
        (to->end[i] - 1) * axis->step - axis->padding + (axis->taps - 1) * axis->dilation;
    from->first[i] = MAX(0, MIN(first, axis->lengths[INPUT] - 1));
    from->end[i] = MAX(from->first[i], MIN(last + 1, axis->lengths[INPUT]));
    unit /= axis->box_count;
  }
  uint64_t channel =
      unit / pool->lane_blocks * pool->channels.inner.size + unit % pool->lane_blocks * pool->lanes;
  int64_t offsets[2];
  size_t lanes = cpu_locate(&pool->channels, channel, channel + pool->lanes, offsets);
  for (int side = INPUT; side <= OUTPUT; side++) {
    for (int i = 0; i < 3; i++) {
      out_boxes[side].strides[i] = pool->slides[i].strides[side];
      offsets[side] += out_boxes[side].first[i] * out_boxes[side].strides[i];
    }
    out_boxes[side].data = cpu_advance(side == INPUT ? call->inputs[0] : call->outputs[0],
                                       offsets[side], pool->sizes[side]);
  }
  return lanes;
}

static void pool_units(const cpu_call *call, uint64_t unit, uint64_t end, void *scratch) {
  const pool_kernel *pool = call->kernel;
  for (; unit < end; unit++) {
    box places[2], used[2];
    size_t lanes = locate_unit(call, unit, places);
    for (int side = INPUT; side <= OUTPUT; side++)
      used[side] =
          pool->is_staged[side]
              ? staged_like(&places[side], lanes, (char *)scratch + pool->scratch_offsets[side])
              : places[side];
    if (pool->is_staged[INPUT]) transfer(call, INPUT, &places[INPUT], &used[INPUT], lanes);
    pool_box(call, &used[INPUT], &used[OUTPUT], lanes, (char *)scratch + pool->scratch_offsets[2]);
    if (pool->is_staged[OUTPUT]) transfer(call, OUTPUT, &places[OUTPUT], &used[OUTPUT], lanes);
  }
}

/* Axes that the window passes straight through count as channels, and the others go last. */
static void find_axes(cpu_compiler *compiler, const ir_step *step, pool_kernel *pool) {
  const ir_window *window = &step->window;
  ir_view views[] = {step->inputs[0], step->outputs[0]};
  const ir_view labels = ir_view_dense(0, PML_UINT32, 5, views[INPUT].sizes);
  int place = 2;
  for (int i = 2, axis = 4; i >= 0; i--, axis--) {
    if (window->sizes[i] == 1 && window->strides[i] == 1 && !window->padding[i] &&
        views[INPUT].sizes[axis] == views[OUTPUT].sizes[axis])
      continue;
    pool->slides[place--] = (slide){{views[INPUT].sizes[axis], views[OUTPUT].sizes[axis]},
                                    {views[INPUT].strides[axis], views[OUTPUT].strides[axis]},
                                    window->sizes[i],
                                    window->strides[i],
                                    window->dilations[i],
                                    window->padding[i],
                                    .label_stride = (uint32_t)labels.strides[axis]};
    views[INPUT].sizes[axis] = 1;
  }
  for (; place >= 0; place--) pool->slides[place] = (slide){{1, 1}, {0, 0}, 1, 1, 1};
  uint32_t order[5];
  cpu_sort_axes(&views[INPUT], 0, 5, order);
  pool->channels = cpu_make_axes(compiler, views, 2, order, 0, 5);
}

static void choose_lanes(pool_kernel *pool) {
  enum { MOST_LANES = 512, MOST_STAGED_LANES = 64 };
  const cpu_axis *channels = &pool->channels.inner;
  const slide *last = &pool->slides[2];
  bool is_planar = llabs(last->strides[INPUT]) <= llabs(channels->strides[INPUT]) &&
                   channels->size * last->step < VECTOR_LANES;
  bool has_one_lane = is_planar || channels->size == 1;
  for (int side = INPUT; side <= OUTPUT; side++)
    pool->is_staged[side] = pool->sizes[side] < 4 ||
                            (has_one_lane ? last->strides[side] : channels->strides[side]) != 1;
  pool->lanes = has_one_lane                                        ? 1
                : channels->strides[INPUT] != 1                     ? VECTOR_LANES
                : pool->is_staged[INPUT] || pool->is_staged[OUTPUT] ? MOST_STAGED_LANES
                                                                    : MOST_LANES;
  pool->lanes = MIN(pool->lanes, channels->size);
  pool->lane_blocks = divide_up(channels->size, pool->lanes);
  pool->oversamples = has_one_lane && last->step > 1 && last->step < VECTOR_LANES / 2;
}

static uint64_t box_bytes(const pool_kernel *pool, int side) {
  uint64_t bytes = pool->lanes * pool->fold.size;
  for (const slide *axis = pool->slides; axis < pool->slides + 3; axis++) {
    int64_t reach = (axis->box - 1) * axis->step + (axis->taps - 1) * axis->dilation + 1;
    bytes *= side == OUTPUT ? axis->box : MIN(reach, axis->lengths[INPUT]);
  }
  return round_up(bytes, CPU_CACHE_LINE);
}

/* Halves the box, slowest axis first, until it fits the cache or its overlap would dominate. */
static void choose_boxes(pool_kernel *pool, uint64_t budget) {
  for (int i = 0; i < 3; i++) pool->slides[i].box = pool->slides[i].lengths[OUTPUT];
  pool->units.unit_count = pool->channels.count / pool->channels.inner.size * pool->lane_blocks;
  for (slide *axis = pool->slides; axis < pool->slides + 3; axis++) {
    int64_t overlap = (axis->taps - 1) * axis->dilation + 1 - axis->step;
    while (axis->box > 1 && axis->box * axis->step > 4 * overlap &&
           box_bytes(pool, INPUT) + box_bytes(pool, OUTPUT) > budget)
      axis->box = (axis->box + 1) / 2;
    axis->box_count = (int64_t)divide_up(axis->lengths[OUTPUT], axis->box);
    pool->units.unit_count *= axis->box_count;
  }
  pool->scratch_offsets[OUTPUT] = pool->is_staged[INPUT] ? box_bytes(pool, INPUT) : 0;
  pool->scratch_offsets[2] =
      pool->scratch_offsets[OUTPUT] + (pool->is_staged[OUTPUT] ? box_bytes(pool, OUTPUT) : 0);
  pool->units.kernel.scratch_size =
      pool->scratch_offsets[2] +
      (pool->oversamples ? box_bytes(pool, OUTPUT) * pool->slides[2].step : 0);
}

void cpu_select_pool(cpu_compiler *compiler, const ir_step *step) {
  static const pml_reduce_function functions[] = {[IR_POOL_MAX] = PML_REDUCE_MAX,
                                                  [IR_POOL_AVERAGE] = PML_REDUCE_SUM,
                                                  [IR_POOL_PADDED_AVERAGE] = PML_REDUCE_SUM,
                                                  [IR_POOL_SUM_SQUARE] = PML_REDUCE_SUM_SQUARE,
                                                  [CPU_POOL_SUM] = PML_REDUCE_SUM,
                                                  [CPU_POOL_ARGMAX] = PML_REDUCE_ARGMAX};
  if (cpu_try_byte_pool(compiler, step)) return;
  pool_kernel *pool = CPU_NEW(compiler, pool_kernel);
  if (!pool) return;
  pool->fold = cpu_find_fold(functions[step->window.function], step->inputs[0].type);
  pool->sizes[INPUT] = data_type_size(step->inputs[0].type);
  pool->sizes[OUTPUT] = data_type_size(step->outputs[0].type);
  find_axes(compiler, step, pool);
  choose_lanes(pool);
  choose_boxes(pool, 4 * compiler->level1_size);
  pool->units.run_units = pool_units;
  pool->units.kernel.name = pool->lanes == 1         ? "pool.planar"
                            : pool->is_staged[INPUT] ? "pool.staged"
                                                     : "pool.channels";
  uint64_t work = ir_step_flops(step) + 4 * ir_view_element_count(&step->inputs[0]);
  cpu_emit_units(compiler, step, &pool->units, work / VECTOR_LANES);
}
