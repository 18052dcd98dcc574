/* The syntax of paths, which differs by operating system. Nothing here touches a file. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <stdbool.h>

/* It depends on no working directory, and on no current drive. */
bool path_is_absolute(const char *path);

/* It may be put after a folder's path. On Windows, "\a" and "C:a" are neither this nor absolute. */
bool path_is_relative(const char *path);

/* Of all that comes before the last name, with its separator. It is 0 for a bare name. */
int path_folder_length(const char *path);

#endif
