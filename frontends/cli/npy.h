/* NumPy's .npy files, versions 1 to 3. */
#ifndef FRONTENDS_CLI_NPY_H
#define FRONTENDS_CLI_NPY_H

#include "base/file.h"
#include "frontends/cli/tensor.h"

/* The result is a row-major copy in the host's byte order, whatever the file's. */
pml_status npy_read(arena *pool, file_mapping file, host_tensor *out_tensor);

/* The file appears whole or not at all. */
pml_status npy_write(const char *path, const host_tensor *tensor);

bool npy_has_magic(file_mapping file);

#endif
