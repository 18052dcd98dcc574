/* What the fuzz targets share. A finding is a sanitizer's report, a hang or a broken INSIST. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>

#include <portml/portml.h>

#include "base/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition) ((condition) ? (void)0 : fuzz_report(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_report(const char *condition, const char *file, int line);

/* True for PML_OK. Insists that any other status has a message, and blames the input. */
bool accepted(pml_status status);

/* Writes the input to the one file of a folder of this process's own. */
const char *fuzz_file(const uint8_t *data, size_t size);

/* Refuses large blocks, so that an input that rightly needs much memory is only an error. */
extern const pml_allocator modest_allocator;

/* The CPU provider on one thread, under that allocator. It lives as long as the process. */
pml_device *fuzz_device(void);

/* Whether a run would take little time. */
bool is_light(pml_compiled_operator *compiled);

/* Small numbers for an even seed, else arbitrary bits. The caller frees it; it has no slack. */
void *noise(uint64_t size, pml_data_type type, uint64_t seed);

/* Compiles a valid graph, and runs it if that is light. */
void exercise_graph(pml_graph *graph, uint64_t seed);

#endif
