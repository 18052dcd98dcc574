#ifndef FRONTENDS_ONNXRUNTIME_PATH_H
#define FRONTENDS_ONNXRUNTIME_PATH_H

#include "base/arena.h"

/* An ORTCHAR_T string in UTF-8, or null if out of memory. */
const char *path_from_ort(arena *pool, const void *path);

#endif
