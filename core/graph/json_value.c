#include "core/graph/json_value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"

enum { JSON_VERSION = 1, JSON_MAX_SIZE = 512 << 20 };

/* From here on, a double no longer tells neighbouring integers apart. */
#define EXACT_INTEGER_END 0x1p53

void json_begin_document(text *out, const char *format) {
  text_format(out, "{\n\"format\": \"%s\",\n\"version\": %d", format, JSON_VERSION);
}

pml_status json_end_document(text *out, pml_device *device, pml_blob **out_json) {
  text_append(out, "\n}\n");
  if (out->size <= JSON_MAX_SIZE) return blob_create(device, out, out_json);
  size_t size = out->size;
  text_release(out);
  return pml_fail(PML_ERROR_UNSUPPORTED, "the JSON text would have %zu bytes, and the limit is %d",
                  size, JSON_MAX_SIZE);
}

pml_status json_open_document(const char *bytes, size_t size, const char *format,
                              cJSON **out_root) {
  TRY(json_parse(bytes, size, JSON_MAX_SIZE, out_root));
  const char *found = NULL;
  uint32_t version = 0;
  TRY(json_member_string(*out_root, "format", &found));
  if (!found || strcmp(found, format) != 0)
    return fail_invalid("format is %.60s; it must be \"%s\"", found ? found : "missing", format);
  TRY(json_member_scalar(*out_root, "version", PML_UINT32, &version));
  if (!version) return fail_invalid("version is missing or 0; it must be %d", JSON_VERSION);
  if (version > JSON_VERSION)
    return pml_fail(PML_ERROR_UNSUPPORTED, "version is %u, and PortML %s reads up to version %d",
                    version, pml_version(), JSON_VERSION);
  return PML_OK;
}

pml_status json_fail_kind(const cJSON *item, const char *wanted) {
  if (!item) return fail_invalid("it is missing; it must be %s", wanted);
  if (cJSON_IsString(item))
    return fail_invalid("it is \"%.60s\"; it must be %s", item->valuestring, wanted);
  if (cJSON_IsNumber(item))
    return fail_invalid("it is %.15g; it must be %s", item->valuedouble, wanted);
  const char *kind = cJSON_IsArray(item)    ? "an array"
                     : cJSON_IsObject(item) ? "an object"
                     : cJSON_IsBool(item)   ? "a boolean"
                                            : "null";
  return fail_invalid("it is %s; it must be %s", kind, wanted);
}

pml_status json_member(const cJSON *object, const char *key, const cJSON **out_member) {
  *out_member = NULL;
  if (!cJSON_IsObject(object)) return json_fail_kind(object, "an object");
  const cJSON *found = NULL;
  for (const cJSON *member = object->child; member; member = member->next) {
    if (strcmp(member->string, key) != 0) continue;
    if (found) return fail_invalid("the key \"%s\" is given twice", key);
    found = member;
  }
  if (!cJSON_IsNull(found)) *out_member = found;
  return PML_OK;
}

pml_status json_member_string(const cJSON *object, const char *key, const char **out_string) {
  const cJSON *member;
  TRY(json_member(object, key, &member));
  if (!member) return PML_OK;
  if (!cJSON_IsString(member)) return fail_within(json_fail_kind(member, "a string"), "%s", key);
  *out_string = member->valuestring;
  return PML_OK;
}

pml_status json_member_scalar(const cJSON *object, const char *key, pml_data_type type,
                              void *out_value) {
  const cJSON *member;
  TRY(json_member(object, key, &member));
  return member ? fail_within(json_read_scalar(member, type, out_value), "%s", key) : PML_OK;
}

pml_status json_read_bool(const cJSON *item, uint32_t *out_value) {
  *out_value = cJSON_IsTrue(item);
  return cJSON_IsBool(item) ? PML_OK : json_fail_kind(item, "true or false");
}

pml_status json_read_data_type(const cJSON *item, pml_data_type *out_type) {
  *out_type = pml_data_type_from_name(cJSON_GetStringValue(item));
  return *out_type ? PML_OK : json_fail_kind(item, "a data type, such as \"float32\"");
}

/* The fewest digits that read back as the same value, with a point whatever the locale. */
static void write_finite(text *out, pml_data_type type, double number) {
  char digits[48];
  for (int precision = 6; precision <= 17; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, number);
    if (scalar_to_double(type, scalar_from_double(type, strtod(digits, NULL))) == number) break;
  }
  size_t whole = strspn(digits, "+-0123456789e");
  text_append_bytes(out, digits, whole);
  if (digits[whole]) text_format(out, ".%s", strpbrk(digits + whole, "0123456789"));
}

void json_write_scalar(text *out, pml_data_type type, const void *value) {
  pml_scalar scalar = scalar_load(type, value);
  double number = scalar_to_double(type, scalar);
  const char *quote = fabs(number) < EXACT_INTEGER_END ? "" : "\"";
  if (type == PML_UINT64) {
    text_format(out, "%s%" PRIu64 "%s", quote, scalar.uint64, quote);
  } else if (!data_type_is_float(type)) {
    text_format(out, "%s%" PRId64 "%s", quote, scalar_to_int64(type, scalar), quote);
  } else if (isfinite(number)) {
    write_finite(out, type, number);
  } else {
    text_append(out, isnan(number) ? "\"nan\"" : number > 0 ? "\"inf\"" : "\"-inf\"");
  }
}

static bool read_float(const cJSON *item, pml_data_type type, pml_scalar *out_value) {
  static const struct {
    const char *name;
    double value;
  } words[] = {{"nan", NAN}, {"inf", INFINITY}, {"-inf", -INFINITY}};
  for (size_t index = 0; cJSON_IsString(item) && index < COUNT_OF(words); index++) {
    *out_value = scalar_from_double(type, words[index].value);
    if (strcmp(item->valuestring, words[index].name) == 0) return true;
  }
  if (!cJSON_IsNumber(item)) return false;
  *out_value = scalar_from_double(type, item->valuedouble);
  return isfinite(scalar_to_double(type, *out_value));
}

static bool read_digits(const char *string, pml_data_type type, pml_scalar *out_value) {
  char canonical[24];
  if (type == PML_UINT64) {
    out_value->uint64 = strtoull(string, NULL, 10);
    snprintf(canonical, sizeof canonical, "%" PRIu64, out_value->uint64);
  } else {
    *out_value = scalar_from_int64(type, strtoll(string, NULL, 10));
    snprintf(canonical, sizeof canonical, "%" PRId64, scalar_to_int64(type, *out_value));
  }
  return strcmp(string, canonical) == 0;
}

static bool read_integer(const cJSON *item, pml_data_type type, pml_scalar *out_value) {
  if (cJSON_IsString(item)) return read_digits(item->valuestring, type, out_value);
  if (!cJSON_IsNumber(item) || fabs(item->valuedouble) >= EXACT_INTEGER_END) return false;
  *out_value = scalar_from_double(type, item->valuedouble);
  return scalar_to_double(type, *out_value) == item->valuedouble;
}

pml_status json_read_scalar(const cJSON *item, pml_data_type type, void *out_value) {
  pml_scalar value;
  bool is_float = data_type_is_float(type);
  if (is_float ? read_float(item, type, &value) : read_integer(item, type, &value)) {
    memcpy(out_value, &value, data_type_size(type));
    return PML_OK;
  }
  char wanted[96];
  snprintf(wanted, sizeof wanted, "a %snumber that fits %s%s", is_float ? "" : "whole ",
           data_type_name(type),
           is_float                    ? ", or \"inf\", \"-inf\" or \"nan\""
           : data_type_size(type) == 8 ? ", in quotes from 2^53 up"
                                       : "");
  return json_fail_kind(item, wanted);
}

/* Into a zeroed half of a byte. */
static pml_status read_nibble(const cJSON *item, pml_data_type type, size_t index, uint8_t *bytes) {
  int least = type == PML_INT4 ? -8 : 0;
  pml_scalar value;
  if (!read_integer(item, PML_INT8, &value) || value.int8 < least || value.int8 > least + 15)
    return json_fail_kind(item,
                          least ? "a whole number from -8 to 7" : "a whole number from 0 to 15");
  bytes[index / 2] |= (value.uint8 & 15) << index % 2 * 4;
  return PML_OK;
}

pml_status json_read_scalars(arena *pool, const cJSON *array, pml_data_type type,
                             uint32_t *out_count, void **out_values) {
  *out_count = (uint32_t)cJSON_GetArraySize(array);
  *out_values = NULL;
  if (!cJSON_IsArray(array)) return json_fail_kind(array, "an array");
  uint8_t *values = *out_values = arena_allocate(pool, data_type_bytes(type, *out_count), 1);
  size_t size = data_type_size(type);
  TRY(require_allocated(values));
  size_t index = 0;
  for (const cJSON *item = array->child; item; item = item->next, index++)
    TRY(fail_within(size ? json_read_scalar(item, type, values + index * size)
                         : read_nibble(item, type, index, values),
                    "item %zu", index));
  return PML_OK;
}

void json_write_string(text *out, const char *string) {
  char *quoted =
      cJSON_PrintUnformatted(&(cJSON){.type = cJSON_String, .valuestring = (char *)string});
  if (quoted) text_append(out, quoted);
  out->failed |= !quoted;
  cJSON_free(quoted);
}

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void json_write_base64(text *out, const void *bytes, size_t size) {
  text_append(out, "\"");
  for (size_t at = 0; at < size; at += 3) {
    uint8_t three[3] = {0};
    size_t count = MIN(size - at, 3);
    memcpy(three, (const char *)bytes + at, count);
    uint32_t bits = three[0] << 16 | three[1] << 8 | three[2];
    char four[] = "====";
    for (size_t digit = 0; digit <= count; digit++)
      four[digit] = base64_digits[bits >> (18 - 6 * digit) & 63];
    text_append_bytes(out, four, 4);
  }
  text_append(out, "\"");
}

pml_status json_read_base64(arena *pool, const char *string, size_t *out_size, void **out_bytes) {
  size_t count = strspn(string, base64_digits);
  *out_size = count / 4 * 3 + count % 4 * 3 / 4;
  *out_bytes = NULL;
  if (count % 4 == 1 || string[count + strspn(string + count, "=")])
    return fail_invalid("base64 is cut short or has a stray character at offset %zu", count);
  uint8_t *bytes = *out_bytes = arena_allocate(pool, *out_size, 1), values[128];
  TRY(require_allocated(bytes));
  for (uint8_t value = 0; value < 64; value++) values[(uint8_t)base64_digits[value]] = value;
  uint32_t bits = 0, held = 0;
  for (size_t at = 0; at < count; at++) {
    bits = bits << 6 | values[(uint8_t)string[at]];
    held += 6;
    if (held >= 8) *bytes++ = (uint8_t)(bits >> (held -= 8));
  }
  return PML_OK;
}
