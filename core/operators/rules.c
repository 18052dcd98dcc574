/* The checks that the operators' rules are made of. */
#include "core/operators/rules.h"

#include <stdarg.h>
#include <stdio.h>

operand rule_operand(const rule_check *check, const pml_field_schema *field, uint32_t index) {
  const pml_tensor_desc *tensors = field ? field_items(check->desc, field) : NULL;
  operand result = {field, index, tensors ? tensors[index].desc : NULL};
  for (uint32_t slot = 0; check->blanks && slot < MAX_INFERRED_OUTPUTS; slot++)
    if (tensors == &check->blanks[slot].desc) result.blank = &check->blanks[slot];
  return result;
}

operand rule_named(const rule_check *check, const char *name) {
  return rule_operand(check, field_named(check->schema, name), 0);
}

static operand slot_operand(const rule_check *check, bool output, uint32_t slot) {
  uint32_t index = 0;
  const pml_field_schema *field = field_of_slot(check->schema, check->desc, output, slot, &index);
  return rule_operand(check, field, index);
}

operand rule_input(const rule_check *check, uint32_t slot) {
  return slot_operand(check, false, slot);
}

operand rule_output(const rule_check *check, uint32_t slot) {
  return slot_operand(check, true, slot);
}

phrase operand_name(operand of) {
  phrase name = {""};
  phrase_append(&name, "%s", of.field->name);
  if (field_is_array(of.field)) phrase_append(&name, "[%u]", of.index);
  return name;
}

const void *rule_field(const rule_check *check, const char *name) {
  const pml_field_schema *field = field_named(check->schema, name);
  return field ? field_items(check->desc, field) : NULL;
}

uint32_t rule_uint(const rule_check *check, const char *name) {
  const uint32_t *value = rule_field(check, name);
  return value ? *value : 0;
}

void shape_append(shape *to, uint32_t count, const uint32_t *sizes) {
  for (uint32_t axis = 0; axis < count; axis++) to->sizes[to->rank++] = sizes[axis];
}

shape shape_of(const pml_buffer_tensor_desc *tensor) {
  shape result = {0};
  shape_append(&result, tensor->dimension_count, tensor->sizes);
  return result;
}

shape principal_shape(const rule_check *check) {
  shape result = {0};
  shape_append(&result, check->rank, check->sizes);
  return result;
}

shape trailing_shape(const pml_buffer_tensor_desc *tensor, uint32_t rank) {
  shape result = {rank};
  for (uint32_t i = 1, own = tensor->dimension_count; i <= rank; i++)
    result.sizes[rank - i] = i <= own ? tensor->sizes[own - i] : 1;
  return result;
}

static uint64_t element_count(shape of) {
  uint64_t count = 1;
  for (uint32_t axis = 0; axis < of.rank; axis++)
    count = saturating_multiply(count, of.sizes[axis]);
  return count;
}

static bool shapes_equal(shape a, shape b) {
  return a.rank == b.rank && memcmp(a.sizes, b.sizes, a.rank * sizeof a.sizes[0]) == 0;
}

static phrase shape_text(shape of) {
  phrase result = {"["};
  for (uint32_t axis = 0; axis < of.rank; axis++)
    phrase_append(&result, "%s%" PRIu64, axis ? "," : "", of.sizes[axis]);
  phrase_append(&result, "]");
  return result;
}

pml_status rule_fail(const rule_check *check, const char *format, ...) {
  char message[4 * sizeof(phrase)];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return fail_invalid("%s: %s", check->schema->name, message);
}

static phrase types_text(pml_data_types types) {
  phrase result = {""};
  for (pml_data_type type = 0; types; type++) {
    if (!data_type_in(type, types)) continue;
    types &= ~PML_TYPE_BIT(type);
    const char *separator = types ? ", " : " or ";
    phrase_append(&result, "%s%s", *result.string ? separator : "", data_type_name(type));
  }
  return result;
}

pml_status expect_types(rule_check *check, operand of, pml_data_types types, pml_data_type usual,
                        const char *reason) {
  if (!of.tensor) return PML_OK;
  check->typed_fields |= 1u << (of.field - check->schema->fields);
  if (of.blank) of.blank->buffer.data_type = usual;
  ENSURE(check, data_type_in(of.tensor->data_type, types), "%s is %s; it must be %s, %s",
         operand_name(of).string, data_type_name(of.tensor->data_type), types_text(types).string,
         reason);
  return PML_OK;
}

pml_status expect_type(rule_check *check, operand of, pml_data_type type, const char *reason) {
  return expect_types(check, of, PML_TYPE_BIT(type), type, reason);
}

pml_status expect_index_type(rule_check *check, operand of) {
  return expect_types(check, of, INDEX_TYPES, PML_UINT32, "as it holds indices");
}

static pml_status fill_blank(const rule_check *check, operand of, shape wanted) {
  uint64_t count = element_count(wanted);
  ENSURE(check, count && count <= PML_MAX_ELEMENT_COUNT && wanted.rank <= PML_MAX_RANK,
         "%s would have sizes %s; a tensor has from 1 to %u elements, on at most %d axes",
         operand_name(of).string, shape_text(wanted).string, PML_MAX_ELEMENT_COUNT, PML_MAX_RANK);
  of.blank->buffer.dimension_count = wanted.rank;
  of.blank->buffer.sizes = of.blank->sizes;
  for (uint32_t axis = 0; axis < wanted.rank; axis++)
    of.blank->sizes[axis] = (uint32_t)wanted.sizes[axis];
  return PML_OK;
}

static pml_status fail_shape(const rule_check *check, operand of, shape wanted,
                             const char *reason) {
  return rule_fail(check, "%s has sizes %s; they must be %s, %s", operand_name(of).string,
                   TENSOR_SIZES_TEXT(of.tensor), shape_text(wanted).string, reason);
}

pml_status expect_shape(const rule_check *check, operand of, shape wanted, const char *reason) {
  if (of.blank) return fill_blank(check, of, wanted);
  if (!of.tensor || shapes_equal(shape_of(of.tensor), wanted)) return PML_OK;
  return fail_shape(check, of, wanted, reason);
}

/* Drops axes of size 1, from the front, or adds them there. The result may have more axes. */
static shape with_rank(shape of, uint32_t rank) {
  shape result = {0};
  while (result.rank + of.rank < rank) result.sizes[result.rank++] = 1;
  for (uint32_t axis = 0; axis < of.rank; axis++)
    if (of.sizes[axis] != 1 || result.rank + (of.rank - axis) <= rank)
      result.sizes[result.rank++] = of.sizes[axis];
  return result;
}

pml_status expect_squeezed_shape(const rule_check *check, operand of, shape wanted,
                                 const char *reason) {
  wanted = with_rank(wanted, check->rank);
  ENSURE(check, wanted.rank == check->rank,
         "%s needs sizes %s, %s; give every tensor leading axes of size 1 up to that rank",
         operand_name(of).string, shape_text(wanted).string, reason);
  if (of.blank) return fill_blank(check, of, wanted);
  if (shapes_equal(with_rank(shape_of(of.tensor), 0), with_rank(wanted, 0))) return PML_OK;
  return fail_shape(check, of, wanted, reason);
}

pml_status expect_trailing_shape(const rule_check *check, operand of, shape wanted,
                                 const char *reason) {
  if (of.blank) return fill_blank(check, of, wanted);
  if (!of.tensor || (shapes_equal(trailing_shape(of.tensor, wanted.rank), wanted) &&
                     tensor_element_count(of.tensor) == element_count(wanted)))
    return PML_OK;
  return fail_shape(check, of, wanted, reason);
}

pml_status expect_fitting(const rule_check *check, shape sizes, const char *what) {
  ENSURE(check, element_count(sizes) <= PML_MAX_ELEMENT_COUNT,
         "%s would have sizes %s; a tensor has at most %u elements", what, shape_text(sizes).string,
         PML_MAX_ELEMENT_COUNT);
  return PML_OK;
}

pml_status expect_given(const rule_check *check, operand of) {
  ENSURE(check, !of.blank, "%s is null, and cannot be inferred from the other fields",
         operand_name(of).string);
  return PML_OK;
}

static phrase range_text(uint64_t least, uint64_t most) {
  phrase result = {""};
  if (least != most) phrase_append(&result, "from %" PRIu64 " to ", least);
  phrase_append(&result, "%" PRIu64, most);
  return result;
}

pml_status expect_rank(const rule_check *check, uint32_t least, uint32_t most) {
  ENSURE(check, check->rank >= least && check->rank <= most, "%s has rank %u; it must be %s",
         field_principal(check->schema)->name, check->rank, range_text(least, most).string);
  return PML_OK;
}

pml_status expect_range(const rule_check *check, const char *field, uint64_t least, uint64_t most) {
  const uint32_t *value = rule_field(check, field);
  ENSURE(check, !value || (*value >= least && *value <= most), "%s is %u; it must be %s", field,
         *value, range_text(least, most).string);
  return PML_OK;
}

pml_status expect_each(const rule_check *check, const char *array, uint32_t least, uint32_t most) {
  const pml_field_schema *field = field_named(check->schema, array);
  if (!field) return PML_OK;
  const uint32_t *values = field_items(check->desc, field);
  for (uint32_t index = 0; index < field_item_count(check->desc, field); index++)
    ENSURE(check, values[index] >= least && values[index] <= most, "%s[%u] is %u; it must be %s",
           array, index, values[index], range_text(least, most).string);
  return PML_OK;
}

pml_status expect_count_is_rank(const rule_check *check, const char *field) {
  const uint32_t *count = rule_field(check, field);
  ENSURE(check, !count || *count == check->rank, "%s is %u; it must be the rank, %u", field, *count,
         check->rank);
  return PML_OK;
}

pml_status expect_axis(const rule_check *check, uint32_t *out_axis) {
  *out_axis = rule_uint(check, "axis");
  ENSURE(check, *out_axis < check->rank, "axis is %u; it must be below the rank, %u", *out_axis,
         check->rank);
  return PML_OK;
}

pml_status expect_axes(const rule_check *check, uint32_t *out_axes) {
  TRY(expect_range(check, "axis_count", 1, check->rank));
  TRY(expect_each(check, "axes", 0, check->rank - 1));
  const uint32_t *axes = rule_field(check, "axes");
  *out_axes = 0;
  for (uint32_t index = 0, count = rule_uint(check, "axis_count"); index < count; index++) {
    ENSURE(check, !(*out_axes >> axes[index] & 1), "axes is %s; no axis may be named twice",
           sizes_text(count, axes).string);
    *out_axes |= 1u << axes[index];
  }
  return PML_OK;
}

pml_status expect_leading_ones(const rule_check *check, operand of, uint32_t count,
                               const char *reason) {
  for (uint32_t axis = 0; axis + count < check->rank; axis++)
    ENSURE(check, of.tensor->sizes[axis] == 1, "%s has sizes %s; all but the last %u must be 1, %s",
           operand_name(of).string, TENSOR_SIZES_TEXT(of.tensor), count, reason);
  return PML_OK;
}
