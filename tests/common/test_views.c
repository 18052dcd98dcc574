/* Every fusion and layout change rests on view algebra, so it is checked element by element. */
#include "base/view.h"
#include "tests/support/check.h"
#include "tests/support/draw.h"

enum { TRIALS = 20000 };

static int64_t offset_at(const ir_view *view, uint64_t index) {
  int64_t offset = view->offset;
  for (uint32_t axis = view->rank; axis-- > 0; index /= view->sizes[axis])
    offset += (int64_t)(index % view->sizes[axis]) * view->strides[axis];
  return offset;
}

static ir_view draw_dense(void) {
  uint32_t sizes[] = {1 + draw(4), 1 + draw(4), 1 + draw(4), 1 + draw(4)};
  return ir_view_dense(0, PML_FLOAT32, 1 + draw(4), sizes);
}

static ir_view transpose(const ir_view *view) {
  uint32_t order[PML_MAX_RANK] = {0};
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    uint32_t other = draw(axis + 1);
    order[axis] = order[other];
    order[other] = axis;
  }
  return ir_view_permute(view, view->rank, order);
}

/* Some of the view's elements, in another order. */
static ir_view rearrange(ir_view view) {
  for (uint32_t changes = draw(4); changes > 0; changes--) {
    uint32_t axis = draw(view.rank), start = draw(view.sizes[axis]);
    switch (draw(4)) {
      case 0: view = ir_view_slice(&view, axis, start, 1 + draw(view.sizes[axis] - start)); break;
      case 1: view = ir_view_reverse(&view, axis); break;
      case 2: view = transpose(&view); break;
      default:
        if (view.sizes[axis] % 2 == 0) view = ir_view_split_axis(&view, axis, 2);
    }
  }
  return view;
}

static ir_view with_random_strides(ir_view view) {
  view.offset = draw(16);
  for (uint32_t axis = 0; axis < view.rank; axis++) view.strides[axis] = (int64_t)draw(24) - 4;
  return view;
}

static void translation_reaches_the_paired_elements(void **state) {
  (void)state;
  uint32_t translated = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    ir_view from = draw(4) ? rearrange(draw_dense()) : with_random_strides(draw_dense());
    ir_view to = with_random_strides(from), result;
    ir_view access = draw(2) ? rearrange(from) : rearrange(draw_dense());
    if (!ir_view_translate(&access, &from, &to, &result)) continue;
    translated++;
    for (uint64_t i = 0; i < ir_view_element_count(&access); i++) {
      uint32_t matches = 0;
      for (uint64_t j = 0; j < ir_view_element_count(&from); j++) {
        if (offset_at(&from, j) != offset_at(&access, i)) continue;
        assert_int_equal(offset_at(&result, i), offset_at(&to, j));
        matches++;
      }
      assert_int_equal(matches, 1);
    }
  }
  assert_true(translated > TRIALS / 3);
}

static void rearranged_dense_views_always_translate(void **state) {
  (void)state;
  for (int trial = 0; trial < TRIALS; trial++) {
    ir_view dense = draw_dense(), from = transpose(&dense), to = with_random_strides(from), result;
    ir_view access = rearrange(from);
    assert_true(ir_view_translate(&access, &from, &to, &result));
  }
}

static void views_called_disjoint_share_no_element(void **state) {
  (void)state;
  int interleaved = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    ir_view dense = draw_dense(), a = rearrange(dense), b = rearrange(dense);
    if (!ir_views_are_disjoint(&a, &b)) continue;
    int64_t first[2], last[2];
    ir_view_bounds(&a, &first[0], &last[0]);
    ir_view_bounds(&b, &first[1], &last[1]);
    interleaved += first[0] < last[1] && first[1] < last[0];
    for (uint64_t i = 0; i < ir_view_element_count(&a); i++)
      for (uint64_t j = 0; j < ir_view_element_count(&b); j++)
        assert_int_not_equal(offset_at(&a, i), offset_at(&b, j));
  }
  assert_true(interleaved > 10);
}

static void another_type_does_not_translate(void **state) {
  (void)state;
  ir_view floats = ir_view_dense(0, PML_FLOAT32, 1, (uint32_t[]){4}), integers = floats, result;
  integers.type = PML_INT32;
  assert_false(ir_view_translate(&integers, &floats, &floats, &result));
}

static void coalescing_keeps_every_element_in_order(void **state) {
  (void)state;
  for (int trial = 0; trial < TRIALS; trial++) {
    ir_view before[2] = {rearrange(draw_dense())};
    before[1] = ir_view_dense(0, PML_FLOAT32, before[0].rank, before[0].sizes);
    ir_view after[] = {before[0], before[1]}, *views[] = {&after[0], &after[1]};
    uint32_t rank = ir_views_coalesce(views, 2, 0, before[0].rank);
    assert_int_equal(rank, after[0].rank);
    assert_true(rank == 1 || !ir_view_is_dense(&before[0]));
    for (int side = 0; side < 2; side++)
      for (uint64_t i = 0; i < ir_view_element_count(&before[side]); i++)
        assert_int_equal(offset_at(&after[side], i), offset_at(&before[side], i));
  }
}

static void reshape_splits_strided_axes_and_refuses_to_merge_them(void **state) {
  (void)state;
  ir_view matrix = ir_view_dense(0, PML_FLOAT32, 2, (uint32_t[]){6, 4}), result;
  ir_view transposed = ir_view_permute(&matrix, 2, (uint32_t[]){1, 0});
  assert_false(ir_view_reshape(&transposed, 1, (uint32_t[]){24}, &result));
  assert_true(ir_view_reshape(&transposed, 3, (uint32_t[]){4, 2, 3}, &result));
  assert_memory_equal(result.strides, ((int64_t[]){1, 12, 4}), 3 * sizeof(int64_t));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(translation_reaches_the_paired_elements),
      cmocka_unit_test(rearranged_dense_views_always_translate),
      cmocka_unit_test(views_called_disjoint_share_no_element),
      cmocka_unit_test(another_type_does_not_translate),
      cmocka_unit_test(coalescing_keeps_every_element_in_order),
      cmocka_unit_test(reshape_splits_strided_axes_and_refuses_to_merge_them),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
