/* Writing JSON with cJSON, under the kit's rule that running out of memory ends the process. */
#ifndef CONFORMANCE_JSON_H
#define CONFORMANCE_JSON_H

#include <cJSON.h>

#include "base/text.h"
#include "conformance/allocate.h"

/* Adds to an object or, with a null key, to an array. Returns the item. */
static inline cJSON *json_add(cJSON *parent, const char *key, cJSON *item) {
  require_memory(key ? cJSON_AddItemToObject(parent, key, item)
                     : cJSON_AddItemToArray(parent, item));
  return item;
}

static inline void json_add_number(cJSON *parent, const char *key, double value) {
  json_add(parent, key, cJSON_CreateNumber(value));
}

static inline void json_add_string(cJSON *parent, const char *key, const char *value) {
  json_add(parent, key, cJSON_CreateString(value));
}

/* Also deletes the tree. */
static inline void json_print(cJSON *root, text *out) {
  char *printed = required(cJSON_PrintUnformatted(root));
  text_append(out, printed);
  cJSON_free(printed);
  cJSON_Delete(root);
}

#endif
