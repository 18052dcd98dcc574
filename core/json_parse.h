/* JSON text to a cJSON tree, within limits. */
#ifndef CORE_JSON_PARSE_H
#define CORE_JSON_PARSE_H

#include <cJSON.h>

#include <portml/status.h>

enum { JSON_MAX_DEPTH = 64, JSON_MAX_VALUES = 1 << 25 };

/* Accepts a UTF-8 byte-order mark and any line ends, and needs no terminating zero. A syntax error
 * reads "line 3, column 7: ...". The caller frees the tree with cJSON_Delete. */
pml_status json_parse(const char *bytes, size_t size, size_t max_size, cJSON **out_root);

#endif
