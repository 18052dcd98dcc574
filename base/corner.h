/* The leading corner of a dense array: the elements whose indices are all below some sizes. */
#ifndef BASE_CORNER_H
#define BASE_CORNER_H

#include <stddef.h>
#include <stdint.h>

/* Offsets are in bytes. */
typedef void corner_visitor(void *user_data, uint64_t to_offset, uint64_t from_offset,
                            uint64_t bytes);

/* Visits, in rising order, the longest runs of the corner `sizes` that are contiguous in both of
 * two dense arrays. Neither array is smaller than the corner on any axis. */
void corner_visit(uint32_t rank, const uint32_t *sizes, size_t element_size,
                  const uint32_t *to_sizes, const uint32_t *from_sizes, corner_visitor *visit,
                  void *user_data);

/* The arrays do not overlap. */
void corner_copy(uint32_t rank, const uint32_t *sizes, size_t element_size, void *to,
                 const uint32_t *to_sizes, const void *from, const uint32_t *from_sizes);

#endif
