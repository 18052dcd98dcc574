#include "base/path.h"

#include <ctype.h>

static bool is_slash(char character) {
  return character == '/' || character == '\\';
}

static bool has_drive(const char *path) {
  return isalpha((unsigned char)path[0]) && path[1] == ':';
}

bool path_is_absolute(const char *path) {
  return has_drive(path) ? is_slash(path[2]) : is_slash(path[0]) && is_slash(path[1]);
}

bool path_is_relative(const char *path) {
  return !has_drive(path) && !is_slash(path[0]);
}

int path_folder_length(const char *path) {
  int length = has_drive(path) ? 2 : 0;
  for (int at = 0; path[at]; at++)
    if (is_slash(path[at])) length = at + 1;
  return length;
}
