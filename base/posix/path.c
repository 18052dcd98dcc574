#include "base/path.h"

#include <string.h>

bool path_is_absolute(const char *path) {
  return path[0] == '/';
}

bool path_is_relative(const char *path) {
  return !path_is_absolute(path);
}

int path_folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}
