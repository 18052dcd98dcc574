#include "core/operators/custom.h"

#include "base/hash.h"
#include "core/operators/rules.h"

pml_status custom_check_name(const char *domain, const char *name) {
  if (domain && *domain && name && *name && !strchr(name, '.')) return PML_OK;
  return fail_invalid("\"%.80s.%.80s\" must be a domain, a dot, and a name that has no dot",
                      domain ? domain : "", name ? name : "");
}

static pml_status check_attribute(const rule_check *check, const pml_custom_attribute *own) {
  ENSURE(check, own->name && *own->name, "an attribute has no name");
  ENSURE(check, own->kind >= PML_ATTRIBUTE_INTEGERS && own->kind <= PML_ATTRIBUTE_STRINGS,
         "attribute '%s' is of kind %u, which does not exist", own->name, own->kind);
  ENSURE(check, own->values || !own->count, "attribute '%s' has null values", own->name);
  for (uint32_t i = 0; own->kind == PML_ATTRIBUTE_STRINGS && i < own->count; i++)
    ENSURE(check, ((const char *const *)own->values)[i], "attribute '%s' has a null string",
           own->name);
  return PML_OK;
}

/* Validation allocates nothing, so names are compared in pairs. */
pml_status rule_custom(rule_check *check) {
  enum { MOST_ATTRIBUTES = 256 };
  const pml_custom_desc *desc = check->desc;
  check->typed_fields = UINT32_MAX;
  TRY(fail_within(custom_check_name(desc->domain, desc->name), "%s", check->schema->name));
  for (uint32_t i = 0; i < desc->input_count; i++)
    ENSURE(check, !desc->inputs[i].desc->strides, "inputs[%u] must have no strides", i);
  for (uint32_t i = 0; i < desc->output_count; i++)
    ENSURE(check, !desc->outputs[i].desc->strides, "outputs[%u] must have no strides", i);
  TRY(expect_range(check, "attribute_count", 0, desc->attributes ? MOST_ATTRIBUTES : 0));
  for (uint32_t i = 0; i < desc->attribute_count; i++) {
    const pml_custom_attribute *own = &desc->attributes[i];
    TRY(check_attribute(check, own));
    for (const pml_custom_attribute *earlier = desc->attributes; earlier < own; earlier++)
      ENSURE(check, strcmp(earlier->name, own->name) != 0, "attribute '%s' is given twice",
             own->name);
  }
  return PML_OK;
}

bool attribute_detach(arena *pool, pml_custom_attribute *attribute) {
  void *values = arena_allocate(pool, attribute->count, attribute_value_size(attribute->kind));
  attribute->name = arena_copy_string(pool, attribute->name);
  if (!values || !attribute->name) return false;
  if (attribute->count)
    memcpy(values, attribute->values, attribute->count * attribute_value_size(attribute->kind));
  attribute->values = values;
  const char **strings = values;
  for (uint32_t i = 0; attribute->kind == PML_ATTRIBUTE_STRINGS && i < attribute->count; i++)
    if (!(strings[i] = arena_copy_string(pool, strings[i]))) return false;
  return true;
}

void attribute_hash(pml_guid *hash, const pml_custom_attribute *attribute) {
  uint32_t header[] = {attribute->kind, attribute->count};
  HASH_ADD(hash, header);
  hash_add_string(hash, attribute->name);
  if (attribute->kind != PML_ATTRIBUTE_STRINGS && attribute->count)
    hash_add(hash, attribute->values, attribute->count * attribute_value_size(attribute->kind));
  for (uint32_t i = 0; attribute->kind == PML_ATTRIBUTE_STRINGS && i < attribute->count; i++)
    hash_add_string(hash, ((const char *const *)attribute->values)[i]);
}
