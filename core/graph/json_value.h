/* The pieces that the JSON forms are made of. A reader's message says what it found and what it
 * needs; callers put the place in front. */
#ifndef CORE_GRAPH_JSON_VALUE_H
#define CORE_GRAPH_JSON_VALUE_H

#include <portml/tensor.h>

#include "base/arena.h"
#include "base/text.h"
#include "core/json_parse.h"
#include "core/object.h"

/* A document is an object that starts with its format and version. The writer adds the members,
 * each after a comma. The caller frees the root with cJSON_Delete, whatever the status. */
void json_begin_document(text *out, const char *format);
pml_status json_end_document(text *out, pml_device *device, pml_blob **out_json);
pml_status json_open_document(const char *bytes, size_t size, const char *format, cJSON **out_root);

/* Reports an item as unlike `wanted`, a phrase such as "an array". */
pml_status json_fail_kind(const cJSON *item, const char *wanted);

/* A member that is absent or null comes back as null. A key that is given twice is an error. */
pml_status json_member(const cJSON *object, const char *key, const cJSON **out_member);

/* These leave the result as it is if the member is absent. */
pml_status json_member_string(const cJSON *object, const char *key, const char **out_string);
pml_status json_member_scalar(const cJSON *object, const char *key, pml_data_type type,
                              void *out_value);

pml_status json_read_bool(const cJSON *item, uint32_t *out_value);
pml_status json_read_data_type(const cJSON *item, pml_data_type *out_type);

/* One element of a data type. Values that a JSON number cannot hold exactly are strings. */
void json_write_scalar(text *out, pml_data_type type, const void *value);
pml_status json_read_scalar(const cJSON *item, pml_data_type type, void *out_value);

pml_status json_read_scalars(arena *pool, const cJSON *array, pml_data_type type,
                             uint32_t *out_count, void **out_values);

void json_write_string(text *out, const char *string);

void json_write_base64(text *out, const void *bytes, size_t size);
pml_status json_read_base64(arena *pool, const char *string, size_t *out_size, void **out_bytes);

#endif
