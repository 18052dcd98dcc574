#include "base/windows/native.h"
#include "frontends/onnxruntime/context.h"

const char *path_from_ort(arena *pool, const ORTCHAR_T *path) {
  return utf8_from_wide(pool, path);
}
