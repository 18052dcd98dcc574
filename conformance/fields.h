/* The fields of an operator desc by name, so that one routine serves every version of an operator.
 * A field that the operator lacks reads as absent, and writing it does nothing. */
#ifndef CONFORMANCE_FIELDS_H
#define CONFORMANCE_FIELDS_H

#include <portml/schema.h>

#include "base/arena.h"

/* Null if the operator has no such field. */
const pml_field_schema *field_named(const pml_operator_desc *desc, const char *name);

static inline bool schema_has_field(const pml_operator_schema *schema, const char *name) {
  return field_named(&(pml_operator_desc){schema->type}, name);
}

bool field_holds_tensors(const pml_field_schema *field);
bool field_is_pointer(const pml_field_schema *field);

/* How many items a field has: 0 for a null pointer, and 1 for all else but arrays. */
uint32_t field_length(const pml_operator_desc *desc, const pml_field_schema *field);

/* An integer, float, truth or enumeration field. */
double field_number(const pml_operator_desc *desc, const char *name, double absent);

/* What an array, activation or scale-bias field points to. */
const void *field_pointer(const pml_operator_desc *desc, const char *name);

/* A typed scalar or a float field, cast to `type`. */
pml_scalar field_scalar(const pml_operator_desc *desc, const char *name, pml_data_type type);

/* A desc with every field zero, for the setters below. */
pml_operator_desc *desc_create(arena *pool, pml_operator_type type);

/* Does not serve typed scalars. */
void set_number(pml_operator_desc *desc, const char *name, double value);

/* Serves typed scalars and float fields. */
void set_scalar(pml_operator_desc *desc, const char *name, pml_data_type type, pml_scalar value);

void set_size_2d(pml_operator_desc *desc, const char *name, pml_size_2d value);

/* Copies `count` items. An array's count field is set with it. */
void set_items(arena *pool, pml_operator_desc *desc, const char *name, uint32_t count,
               const void *items);

#endif
