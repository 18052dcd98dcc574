#include "frontends/onnxruntime/path.h"

const char *path_from_ort(arena *pool, const void *path) {
  return arena_copy_string(pool, path);
}
