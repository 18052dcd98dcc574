#ifndef BASE_TRY_H
#define BASE_TRY_H

#include <portml/status.h>

/* Returns a failed status to the caller. The message is already set. */
#define TRY(call)                                                                                  \
  do {                                                                                             \
    pml_status try_status_ = (call);                                                               \
    if (try_status_ != PML_OK) return try_status_;                                                 \
  } while (0)

#endif
