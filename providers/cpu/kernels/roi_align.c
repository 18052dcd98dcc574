/* RoiAlign, with vectors along the channels. A unit is a run of bins of one output row or, where
 * the output's rows follow one another, of one region. It is pooled in scratch memory, and stored
 * as a tile. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector.h"

enum { MOST_BINS = 64, MOST_CHANNELS = 256 };

typedef struct roi_kernel {
  cpu_unit_kernel units;
  uint64_t run_length; /* in bins */
} roi_kernel;

/* A region's samples along one axis. Sample s lies at start + (s - output_offset) * spacing. */
typedef struct sample_grid {
  float start, spacing;
  int32_t count; /* for each bin */
  uint32_t extent;
  int64_t stride;
} sample_grid;

typedef struct sample {
  bool inside;
  int64_t near, far; /* offsets */
  float weight;      /* of the far one */
} sample;

static double read_number(const cpu_call *call, uint32_t slot, int64_t offset) {
  pml_data_type type = call->step->inputs[slot].type;
  return scalar_to_double(
      type, scalar_load(type, cpu_advance(call->inputs[slot], offset, data_type_size(type))));
}

static sample_grid grid_of(const cpu_call *call, int64_t region, uint32_t axis) {
  const ir_roi_align *how = &call->step->roi_align;
  const ir_view *input = &call->step->inputs[0], *regions = &call->step->inputs[1];
  int64_t corner = region * regions->strides[0] + (3 - axis) * regions->strides[1];
  float scale = how->scales[axis - 2], bins = (float)call->step->outputs[0].sizes[axis];
  float start = (float)(read_number(call, 1, corner) * scale);
  float size = (float)(read_number(call, 1, corner + 2 * regions->strides[1]) * scale) - start;
  double needed = ceil((double)size / bins);
  float count = (float)fmin(fmax(needed, how->least_samples), how->most_samples);
  float gaps = count * bins - (how->aligns_corners ? 1.0f : 0);
  if (gaps <= 0) start += size / 2;
  return (sample_grid){start - how->input_offset, gaps > 0 ? size / gaps : 0, (int32_t)count,
                       input->sizes[axis], input->strides[axis]};
}

static float position_of(const ir_roi_align *how, const sample_grid *grid, uint32_t bin,
                         int32_t i) {
  return ((float)bin * (float)grid->count + (float)i - how->output_offset) * grid->spacing +
         grid->start;
}

/* The first sample of a bin that may lie past `position`, or its count. */
static int32_t sample_near(const ir_roi_align *how, const sample_grid *grid, uint32_t bin,
                           float position, float margin) {
  float steps = (position - position_of(how, grid, bin, 0)) / grid->spacing + margin;
  return (int32_t)fminf(fmaxf(steps, 0), (float)grid->count);
}

typedef struct sample_range {
  int32_t first, end;
} sample_range;

/* Holds all of a bin's samples that are on the image, and few others, however large the region. */
static sample_range range_of(const ir_roi_align *how, const sample_grid *grid, uint32_t bin) {
  if ((uint32_t)grid->count <= how->least_samples) return (sample_range){0, grid->count};
  return (sample_range){sample_near(how, grid, bin, -1, -2),
                        sample_near(how, grid, bin, (float)grid->extent, 3)};
}

static sample sample_of(const ir_roi_align *how, const sample_grid *grid, uint32_t bin, int32_t i) {
  float at = position_of(how, grid, bin, i);
  if (!(at >= -1 && at <= (float)grid->extent)) return (sample){false};
  at = MAX(how->nearest ? ceilf(at - 0.5f) : at, 0);
  int64_t last = grid->extent - 1, near = MIN((int64_t)at, last);
  float weight = near < last ? at - (float)near : 0;
  return (sample){true, near * grid->stride, (near + (weight > 0)) * grid->stride, weight};
}

ALWAYS_INLINE vfloat blend(vfloat near, vfloat far, float weight) {
  return weight == 0 ? near : vector_fma(far - near, vector_splat(weight), near);
}

static void add_sample(float *pooled, const float *image, size_t channels, sample y, sample x,
                       bool finds_max) {
  for (size_t c = 0; c < channels; c += VECTOR_LANES) {
    vfloat rows[2];
    UNROLL for (int side = 0; side < 2; side++) {
      const float *row = image + (side ? y.far : y.near) + c;
      rows[side] = blend(vector_load_up_to(row + x.near, channels - c),
                         vector_load_up_to(row + x.far, channels - c), x.weight);
    }
    vfloat value = blend(rows[0], rows[1], y.weight), so_far = vector_load(pooled + c);
    vector_store(pooled + c, finds_max ? vector_max_or_nan(so_far, value) : so_far + value);
  }
}

static void pool_bin(const ir_roi_align *how, const sample_grid *grids, uint32_t row,
                     uint32_t column, const float *image, size_t channels, float *pooled) {
  for (size_t c = 0; c < channels; c += VECTOR_LANES)
    vector_store(pooled + c, vector_splat(how->finds_max ? -INFINITY : 0));
  sample_range down = range_of(how, &grids[0], row), across = range_of(how, &grids[1], column);
  int64_t count = (int64_t)grids[0].count * grids[1].count, outside = count;
  for (int32_t i = down.first; i < down.end; i++) {
    sample y = sample_of(how, &grids[0], row, i);
    for (int32_t j = across.first; y.inside && j < across.end; j++) {
      sample x = sample_of(how, &grids[1], column, j);
      if (x.inside) add_sample(pooled, image, channels, y, x, how->finds_max);
      outside -= x.inside;
    }
  }
  for (size_t c = 0; c < channels; c += VECTOR_LANES) {
    vfloat value = vector_load(pooled + c);
    if (outside && how->finds_max) value = vector_max_or_nan(value, vector_splat(how->outside));
    if (outside && !how->finds_max) value += (float)outside * how->outside;
    if (!how->finds_max) value *= 1 / (float)count;
    vector_store(pooled + c, count ? value : vector_zero());
  }
}

static const float *image_of(const cpu_call *call, int64_t region) {
  const ir_view *input = &call->step->inputs[0];
  double index = read_number(call, 2, region * call->step->inputs[2].strides[0]);
  index = fmin(fmax(index < 0 ? index + input->sizes[0] : index, 0), input->sizes[0] - 1);
  return (const float *)call->inputs[0] + (int64_t)index * input->strides[0];
}

static void align_regions(const cpu_call *call, uint64_t unit, uint64_t end, void *scratch) {
  const ir_view *output = &call->step->outputs[0];
  uint64_t run_length = ((const roi_kernel *)call->kernel)->run_length;
  uint64_t per_run = divide_up(run_length, MOST_BINS), width = output->sizes[3];
  for (; unit < end; unit++) {
    uint64_t start = unit % per_run * MOST_BINS, count = MIN(MOST_BINS, run_length - start);
    uint64_t first = unit / per_run * run_length + start;
    int64_t region = (int64_t)(first / width / output->sizes[2]);
    first %= width * output->sizes[2];
    const sample_grid grids[] = {grid_of(call, region, 2), grid_of(call, region, 3)};
    int64_t offset = region * output->strides[0] + (int64_t)(first / width) * output->strides[2] +
                     (int64_t)(first % width) * output->strides[3];
    const float *image = image_of(call, region);
    for (uint64_t c = 0; c < output->sizes[1]; c += MOST_CHANNELS) {
      size_t channels = MIN(MOST_CHANNELS, output->sizes[1] - c);
      for (uint64_t i = 0; i < count; i++)
        pool_bin(&call->step->roi_align, grids, (uint32_t)((first + i) / width),
                 (uint32_t)((first + i) % width), image + c, channels,
                 (float *)scratch + i * MOST_CHANNELS);
      cpu_tile to = {cpu_advance(call->outputs[0], offset + (int64_t)c * output->strides[1],
                                 data_type_size(output->type)),
                     output->strides[3], output->strides[1]};
      cpu_store_tile(&to, output->type, scratch, MOST_CHANNELS, count, channels);
    }
  }
}

void cpu_select_roi_align(cpu_compiler *compiler, const ir_step *step) {
  roi_kernel *roi = CPU_NEW(compiler, roi_kernel);
  if (!roi) return;
  const ir_view *output = &step->outputs[0];
  uint64_t width = output->sizes[3], bins = width * output->sizes[2];
  roi->run_length = output->strides[2] == output->strides[3] * (int64_t)width ? bins : width;
  roi->units = (cpu_unit_kernel){
      {.name = "roi_align", .scratch_size = sizeof(float) * MOST_BINS * MOST_CHANNELS},
      align_regions,
      output->sizes[0] * (bins / roi->run_length) * divide_up(roi->run_length, MOST_BINS)};
  cpu_emit_units(compiler, step, &roi->units,
                 output->sizes[0] * bins * (200 + 2ull * output->sizes[1]));
}
