#include "frontends/onnxruntime/path.h"
#include "base/windows/native.h"

const char *path_from_ort(arena *pool, const void *path) {
  return utf8_from_wide(pool, path);
}
