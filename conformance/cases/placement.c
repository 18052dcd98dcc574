/* Recipes for the operators that place elements by index, value or region, and for random bits. */
#include "conformance/cases/recipes.h"

void max_unpooling_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), result = s;
  for (uint32_t i = 1; i <= MIN(s.rank, 2); i++)
    result.sizes[s.rank - i] = 2 * s.sizes[s.rank - i] + between(d, 0, 1);
  pml_data_type index_type = pick_type(d, INDEX_TYPES, PML_UINT32);
  add_input(d, "input", d->type, s, any_values(d, d->type));
  attach(d, "indices",
         add_value(d, weight_kind(d), dense_view(index_type, s),
                   with_specials(d, WHOLE(-1, (double)shape_count(&result)), 16)));
  add_output(d, "output", d->type, result);
}

void reverse_subsequences_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), lengths = s;
  uint32_t axis = pick_axis(d, s.rank);
  lengths.sizes[axis] = 1;
  pml_data_type index_type = pick_type(d, INDEX_TYPES, PML_UINT32);
  add_input(d, "input", d->type, s, any_values(d, d->type));
  (one_in(d, 2) ? add_weight : add_broadcast_weight)(
      d, "sequence_lengths", index_type, lengths, with_specials(d, WHOLE(0, s.sizes[axis] + 1), 8));
  add_output(d, "output", d->type, s);
}

void nonzero_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  uint32_t width = s.rank;
  while (width > 1 && s.sizes[s.rank - width] == 1 && one_in(d, 2)) width--;
  double reach = d->variant % 8 == 7 ? 0 : PICK(d, double, 1, 1, 40);
  add_input(d, "input", d->type, s, with_specials(d, WHOLE(-reach, reach), 8));
  add_output(d, "output_count", PML_UINT32, with_leading_ones(d, SHAPE(1)));
  add_output(d, "output_coordinates", PML_UINT32,
             with_leading_ones(d, SHAPE((uint32_t)shape_count(&s), width)));
}

/* Most counters are about to carry, into one word or through several. */
void random_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), state = with_leading_ones(d, SHAPE(6));
  double words[6];
  for (uint32_t i = 0; i < COUNT_OF(words); i++)
    words[i] = i < (d->variant + 4) % 5 ? UINT32_MAX : between(d, 0, UINT32_MAX);
  if (words[0] == UINT32_MAX) words[0] -= between(d, 0, (uint32_t)shape_count(&s) / 4);
  add_weight(d, "input_state", PML_UINT32, state,
             d->variant % 5 == 1 ? WHOLE(0, UINT32_MAX) : literals(d, COUNT_OF(words), words));
  add_output(d, "output", PML_UINT32, s);
  if (d->variant % 4 != 3) add_output(d, "output_state", PML_UINT32, state);
}

/* Some are empty, inverted, off the image, or far larger than it. */
static content pick_regions(draft *d, const shape *image, uint32_t count) {
  double *corners = NEW(d->pool, double, 4 * count), beyond = d->plain ? 0 : 3;
  for (uint32_t i = 0; i < 2 * count; i++) {
    double *first = corners + i / 2 * 4 + i % 2, length = image->sizes[3 - i % 2];
    first[0] = real_between(d, -beyond, length);
    first[2] = unusual(d, 10) ? first[0] : real_between(d, first[0] - beyond, length + beyond);
    if (d->specials && one_in(d, 12)) first[0] = -real_between(d, 100, 3000);
    double scale = field_number(d->desc, i % 2 ? "spatial_scale_y" : "spatial_scale_x", 1);
    bool whole = one_in(d, 3);
    for (uint32_t end = 0; end <= 2; end += 2)
      first[end] = (whole ? round(first[end]) : first[end]) / scale;
  }
  return literals(d, 4 * count, corners);
}

void roi_align_recipe(draft *d) {
  shape s = image_shape(d, 4, 4);
  if (!d->follows && d->variant % 8 == 5) s.sizes[1] = 4 * between(d, 30, 70);
  uint32_t count = extent(d, EXTENT_RESULT, between(d, 1, 7)), side = d->variant % 8 == 6 ? 14 : 5;
  shape result = SHAPE(count, s.sizes[1], between(d, 1, side), 0);
  result.sizes[3] = between(d, 1, side);
  uint32_t least = PICK(d, uint32_t, 0, 1, 1, 2, 3);
  set(d, "reduction_function", d->variant % 3 == 2 ? PML_REDUCE_MAX : PML_REDUCE_AVERAGE);
  set(d, "interpolation_mode", d->variant % 4 != 3);
  set(d, "spatial_scale_x", PICK(d, double, 1, 0.25, 0.0625, 1.7));
  set(d, "spatial_scale_y", unusual(d, 3) ? 0.5 : field_number(d->desc, "spatial_scale_x", 1));
  set(d, "input_pixel_offset", one_in(d, 2) ? 0.5 : 0);
  set(d, "output_pixel_offset", unusual(d, 3) ? 0 : -0.5);
  set(d, "align_regions_to_corners", unusual(d, 3));
  set(d, "out_of_bounds_input_value", unusual(d, 2) ? real_between(d, -5, 5) : 0);
  set(d, "minimum_samples_per_output", least);
  set(d, "maximum_samples_per_output",
      least < 2 && !one_in(d, 4) ? UINT32_MAX : least + between(d, !least, 1));
  add_input(d, "input", d->type, s, UNIFORM(-4, 3));
  shape boxes = with_leading_ones(d, SHAPE(count, 4)), list = with_leading_ones(d, SHAPE(count));
  add_weight(d, "roi", d->type, boxes, pick_regions(d, &s, count));
  add_weight(d, "batch_indices", pick_type(d, INDEX_TYPES, PML_UINT32), list,
             with_specials(d, WHOLE(0, s.sizes[0] - 1), 8));
  add_output(d, "output", d->type, result);
}
