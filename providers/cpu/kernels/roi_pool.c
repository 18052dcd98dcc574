/* Max pooling over regions. A unit is one row of bins of one region. */
#include <math.h>

#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/fold.h"
#include "providers/cpu/kernels/selectors.h"

typedef struct roi_kernel {
  cpu_unit_kernel units;
  cpu_fold fold;
} roi_kernel;

/* NaN gives 0. */
static int64_t clamped(double value, uint32_t limit) {
  return value >= limit ? limit : value > 0 ? (int64_t)value : 0;
}

/* Moves the grid to a bin's first element along axis 2 or 3, and sets its taps there. */
static void find_bin(const cpu_call *call, const double *region, uint32_t axis, uint32_t bin,
                     cpu_fold_grid *grid) {
  const ir_step *step = call->step;
  const ir_view *input = &step->inputs[0];
  const ptrdiff_t size = ((const roi_kernel *)call->kernel)->fold.size;
  const int64_t field = step->inputs[1].strides[1];
  double first = round(region[(4 - axis) * field] * step->roi_scale);
  double length = fmax(round(region[(6 - axis) * field] * step->roi_scale) - first + 1, 1);
  double bins = step->outputs[0].sizes[axis];
  int64_t start = clamped(first + floor(bin * length / bins), input->sizes[axis]);
  int64_t end = clamped(first + ceil((bin + 1) * length / bins), input->sizes[axis]);
  grid->taps.counts[axis - 1] = MAX(end - start, 0);
  grid->taps.strides[axis - 1] = input->strides[axis] * size;
  if (end > start) grid->from = cpu_advance(grid->from, start * input->strides[axis], size);
  grid->to = cpu_advance(grid->to, bin * step->outputs[0].strides[axis], size);
}

static void pool_regions(const cpu_call *call, uint64_t unit, uint64_t end, void *scratch) {
  (void)scratch;
  static const pml_scalar zero;
  const cpu_fold *fold = &((const roi_kernel *)call->kernel)->fold;
  const ir_view *input = &call->step->inputs[0], *output = &call->step->outputs[0];
  for (; unit < end; unit++) {
    int64_t index = (int64_t)(unit / output->sizes[2]);
    const double *region =
        (const double *)call->inputs[1] + index * call->step->inputs[1].strides[0];
    int64_t image = clamped(region[0], input->sizes[0] - 1);
    cpu_fold_grid row = {cpu_advance(call->outputs[0], index * output->strides[0], fold->size),
                         cpu_advance(call->inputs[0], image * input->strides[0], fold->size),
                         {1},
                         {1},
                         output->sizes[1],
                         {{1}}};
    find_bin(call, region, 2, (uint32_t)(unit % output->sizes[2]), &row);
    for (uint32_t column = 0; column < output->sizes[3]; column++) {
      cpu_fold_grid bin = row;
      find_bin(call, region, 3, column, &bin);
      bin.start = bin.taps.counts[1] && bin.taps.counts[2] ? &fold->identity : &zero;
      cpu_fold_down(fold, &bin);
    }
  }
}

void cpu_select_roi_pool(cpu_compiler *compiler, const ir_step *step) {
  roi_kernel *roi = CPU_NEW(compiler, roi_kernel);
  if (!roi) return;
  const ir_view *output = &step->outputs[0];
  roi->fold = cpu_find_fold(PML_REDUCE_MAX, output->type);
  roi->units = (cpu_unit_kernel){
      {.name = "roi_pool"}, pool_regions, (uint64_t)output->sizes[0] * output->sizes[2]};
  cpu_emit_units(compiler, step, &roi->units,
                 roi->units.unit_count * output->sizes[3] * (100 + output->sizes[1]));
}
