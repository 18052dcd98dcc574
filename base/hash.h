/* 128-bit hashes, wide enough to stand for the content in caches. Not cryptographic. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <portml/object.h>

/* Extends `hash`, which starts zeroed, with some bytes. How bytes are split over calls matters. */
void hash_add(pml_guid *hash, const void *bytes, size_t size);

/* For scalars, and structs whose padding is zeroed. */
#define HASH_ADD(hash, value) hash_add(hash, &(value), sizeof(value))

void hash_add_string(pml_guid *hash, const char *string);

/* Of the parts' bytes in a row, wherever they are cut. */
struct file_mapping;
pml_guid hash_joined(size_t count, const struct file_mapping *parts);

uint64_t hash_64(const void *bytes, size_t size);

#endif
