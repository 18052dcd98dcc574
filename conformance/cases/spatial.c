/* Recipes for convolution, pooling and resampling. */
#include "conformance/cases/recipes.h"

enum { MOST_AXES = PML_MAX_RANK - 2 };

typedef struct window {
  uint32_t rank;
  uint32_t sizes[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES];
  uint32_t start[MOST_AXES], end[MOST_AXES], extra[MOST_AXES];
} window;

static uint32_t reach_of(const window *w, uint32_t axis) {
  return (w->sizes[axis] - 1) * w->dilations[axis] + 1;
}

/* Padding is mostly shorter than the window, and sometimes covers whole windows. */
static void pick_window_axis(draft *d, window *w, uint32_t axis) {
  w->sizes[axis] = w->rank >= 3 ? between(d, 1, w->rank == 3 ? 3 : 2)
                                : PICK(d, uint32_t, 1, 2, 3, 3, 3, 4, 5, 7);
  w->strides[axis] = PICK(d, uint32_t, 1, 1, 1, 2, 2, 3);
  w->dilations[axis] = has(d, "dilations") && unusual(d, 3) ? between(d, 2, 3) : 1;
  uint32_t most = unusual(d, 10) ? reach_of(w, axis) + 1 : reach_of(w, axis) / 2;
  w->start[axis] = between(d, 0, most);
  w->end[axis] = unusual(d, 2) ? between(d, 0, most) : w->start[axis];
}

static uint32_t slide_forward(window *w, uint32_t axis, uint32_t length) {
  while (reach_of(w, axis) > length + w->start[axis] + w->end[axis]) w->sizes[axis]--;
  return (length + w->start[axis] + w->end[axis] - reach_of(w, axis)) / w->strides[axis] + 1;
}

/* The surplus is stated as output padding, or only implied by the output's sizes. */
static uint32_t slide_backward(draft *d, window *w, uint32_t axis, uint32_t length) {
  uint32_t full = (length - 1) * w->strides[axis] + reach_of(w, axis);
  if (w->start[axis] + w->end[axis] >= full) w->start[axis] = w->end[axis] = 0;
  uint32_t surplus = between(d, 0, MAX(w->strides[axis], w->dilations[axis]) - 1);
  if (!unusual(d, 3)) w->extra[axis] = surplus;
  return full + surplus - w->start[axis] - w->end[axis];
}

/* Sets the window's fields, and returns the output's shape. */
static shape pick_window(draft *d, shape s, window *w) {
  bool backward = get(d, "direction") == PML_CONVOLUTION_BACKWARD;
  bool global = has(d, "window_size") && one_in(d, 8);
  *w = (window){s.rank - 2};
  for (uint32_t axis = 0; axis < w->rank; axis++) {
    uint32_t *length = &s.sizes[axis + 2];
    pick_window_axis(d, w, axis);
    if (global) {
      w->sizes[axis] = *length;
      w->dilations[axis] = 1;
      w->start[axis] = w->end[axis] = 0;
    }
    if (axis + 1 == w->rank && extent(d, EXTENT_WINDOW, 0)) {
      w->sizes[axis] = *length - between(d, 0, 5);
      w->dilations[axis] = 1;
    }
    *length = backward ? slide_backward(d, w, axis, *length) : slide_forward(w, axis, *length);
  }
  set_list(d, "window_size", w->rank, w->sizes);
  set_list(d, "window_sizes", w->rank, w->sizes);
  set_list(d, "strides", w->rank, w->strides);
  set_list(d, "dilations", w->rank, w->dilations);
  set_list(d, "start_padding", w->rank, w->start);
  set_list(d, "end_padding", w->rank, w->end);
  set_list(d, "output_padding", w->rank, w->extra);
  return s;
}

static uint32_t pick_groups(draft *d, uint32_t channels) {
  if (extent(d, EXTENT_GROUPS, 0)) return channels;
  if (extent(d, 1, 0) || !unusual(d, 2)) return 1;
  uint32_t groups = one_in(d, 2) ? channels : between(d, 1, MIN(channels, 6));
  while (channels % groups) groups--;
  return groups;
}

product_shapes pick_convolution(draft *d) {
  if (extent(d, EXTENT_WINDOW, 0)) set(d, "direction", PML_CONVOLUTION_FORWARD);
  bool backward = get(d, "direction") == PML_CONVOLUTION_BACKWARD;
  window w;
  shape s = image_shape(d, 3, 5), result = pick_window(d, s, &w);
  uint32_t groups = pick_groups(d, s.sizes[1]), depth = s.sizes[1] / groups;
  size_t room = 6 * (size_t)d->budget * s.sizes[1] / shape_count(&result) / groups;
  uint32_t features = pick_size(d, (uint32_t)MIN(room, depth == 1 && groups > 1 ? 2 : 40));
  features = extent(d, EXTENT_RESULT, d->long_size ? MIN(features, 5) : features);
  result.sizes[1] = groups * features;
  shape filter = {s.rank,
                  {backward ? s.sizes[1] : result.sizes[1], backward ? features : depth, w.sizes[0],
                   w.sizes[1], w.sizes[2]}};
  set(d, "group_count", groups);
  return (product_shapes){s, filter, result, depth * shape_product(&filter, 2, s.rank)};
}

void convolution_recipe(draft *d) {
  if (d->plain && d->variant % 4 < 3) set(d, "mode", PML_CONVOLUTION_MODE_CROSS_CORRELATION);
  if (d->plain || one_in(d, 3)) set(d, "direction", PML_CONVOLUTION_FORWARD);
  product_shapes shapes = pick_convolution(d);
  shape result = shapes.result, channels = {result.rank, {1, result.sizes[1], 1, 1, 1}};
  double scale = 2 / sqrt((double)shapes.terms);
  add_input(d, "input", d->type, shapes.a, with_specials(d, UNIFORM(-2, 2), 6 * shapes.terms));
  add_weight(d, "filter", d->type, shapes.b, UNIFORM(-scale, scale));
  if (!one_in(d, 3)) add_weight(d, "bias", d->type, channels, UNIFORM(-1, 1));
  add_output(d, "output", d->type, result);
  maybe_fuse(d);
}

product_shapes pick_pooling(draft *d) {
  window w;
  shape s = image_shape(d, 3, 5), result = pick_window(d, s, &w);
  return (product_shapes){s, .result = result, .terms = shape_element_count(w.rank, w.sizes)};
}

void pooling_recipe(draft *d) {
  product_shapes shapes = pick_pooling(d);
  shape s = shapes.a, result = shapes.result;
  size_t volume = shapes.terms;
  bool sums = has(d, "p") || has(d, "include_padding");
  set(d, "p", PICK(d, uint32_t, 1, 2, 2, 3, 4));
  add_input(d, "input", d->type, s,
            sums ? with_specials(d, UNIFORM(-3, 4), 4 * volume) : tied_values(d, 2 * volume));
  add_output(d, "output", d->type, result);
  if (has(d, "output_indices") && !one_in(d, 3))
    add_output(d, "output_indices", pick_type(d, INDEX_TYPES, PML_UINT32), result);
}

void fold_recipe(draft *d) {
  window w;
  uint32_t budget = d->budget;
  if (d->variant % 8 != 1) d->budget /= 4;
  shape image = image_shape(d, 3, unusual(d, 4) ? PML_MAX_RANK : 5),
        windows = pick_window(d, image, &w);
  d->budget = budget;
  shape columns =
      SHAPE(image.sizes[0], image.sizes[1] * (uint32_t)shape_element_count(w.rank, w.sizes),
            (uint32_t)shape_product(&windows, 2, windows.rank));
  if (one_in(d, 2)) columns = shape_with_rank(columns, image.rank);
  bool folds = d->desc->type == PML_OPERATOR_FOLD, sums = folds && data_type_is_float(d->type);
  add_input(d, "input", d->type, folds ? columns : image,
            sums ? with_specials(d, UNIFORM(-3, 4), 100) : any_values(d, d->type));
  add_output(d, "output", d->type, folds ? image : columns);
}

void roi_pooling_recipe(draft *d) {
  enum { MOST_REGIONS = 5 };
  shape s = image_shape(d, 4, 4);
  uint32_t count = between(d, 1, MOST_REGIONS);
  pml_size_2d pooled = {between(d, 1, 5)};
  pooled.height = between(d, 1, 5);
  double scale = PICK(d, double, 1, 0.5, 0.25, 2), corners[5 * MOST_REGIONS];
  double beyond = d->specials ? 3 : 0; /* outside the image or the batch, or inverted */
  for (double *roi = corners; roi < corners + 5 * count; roi += 5) {
    roi[0] = floor(real_between(d, -beyond, s.sizes[0] + beyond));
    for (uint32_t i = 1; i <= 2; i++) {
      double last = MIN(s.sizes[4 - i], 200) - 1, begin = real_between(d, -beyond, last / 2);
      roi[i] = round(2 * begin / scale) / 2;
      roi[i + 2] = round(2 * real_between(d, begin - beyond, last + beyond) / scale) / 2;
    }
  }
  set(d, "spatial_scale", scale);
  set_size_2d(d->desc, "pooled_size", pooled);
  add_input(d, "input", d->type, s, with_specials(d, UNIFORM(-9, 5), 40));
  add_weight(d, "roi", d->type, SHAPE(1, 1, count, 5), literals(d, 5 * count, corners));
  add_output(d, "output", d->type, SHAPE(count, s.sizes[1], pooled.height, pooled.width));
}

static void resize(draft *d, shape from, shape to) {
  if (!data_type_is_float(d->type))
    set(d, "interpolation_mode", PML_INTERPOLATION_NEAREST_NEIGHBOR);
  bool blends = get(d, "interpolation_mode") == PML_INTERPOLATION_LINEAR;
  add_input(d, "input", d->type, from, blends ? UNIFORM(-4, 4) : any_values(d, d->type));
  add_output(d, "output", d->type, to);
}

void upsample_recipe(draft *d) {
  shape s = image_shape(d, 4, 5), result = s;
  pml_size_2d factors = {between(d, 1, 3)};
  factors.height = between(d, 1, factors.width == 3 ? 2 : 4);
  result.sizes[s.rank - 2] *= factors.height;
  result.sizes[s.rank - 1] *= factors.width;
  set_size_2d(d->desc, "scale_size", factors);
  resize(d, s, result);
}

void resample_recipe(draft *d) {
  bool smooths = has(d, "antialiased") && d->variant % 4 != 3;
  set(d, "antialiased", smooths);
  if (smooths && d->variant % 8 != 6) set(d, "interpolation_mode", PML_INTERPOLATION_LINEAR);
  shape s = main_shape(d, 1, PML_MAX_RANK - smooths), result = s;
  float scales[PML_MAX_RANK], before[PML_MAX_RANK], after[PML_MAX_RANK];
  float center = unusual(d, 2) ? PICK(d, float, 0, 0, 0.25f) : 0.5f;
  for (uint32_t axis = s.rank, resized = 0; axis--;) {
    bool changes = resized < 3 && (axis + 2 >= s.rank ? !one_in(d, 5) : unusual(d, 5));
    scales[axis] = changes ? PICK(d, float, 2, 2, 0.5f, 1.5f, 0.6f, 1 / 3.0f, 1.7f, 2.25f) : 1;
    if (changes && smooths && !one_in(d, 3))
      scales[axis] = PICK(d, float, 0.25f, 0.4f, 0.13f, 1e-4f);
    result.sizes[axis] = (uint32_t)fmax((double)s.sizes[axis] * scales[axis], 1);
    if (changes && unusual(d, 5)) result.sizes[axis] += between(d, 1, 2);
    before[axis] = center;
    after[axis] = changes && unusual(d, 6) ? 0 : -center;
    resized += changes;
  }
  set_list(d, "scales", s.rank, scales);
  set_list(d, "input_pixel_offsets", s.rank, before);
  set_list(d, "output_pixel_offsets", s.rank, after);
  resize(d, s, result);
}
