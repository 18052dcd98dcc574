#include "frontends/onnxruntime/context.h"

const char *path_from_ort(arena *pool, const ORTCHAR_T *path) {
  return arena_copy_string(pool, path);
}
