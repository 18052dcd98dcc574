/* What passes through the standard input and output of the server. */
#ifndef TESTS_FXC_PROTOCOL_H
#define TESTS_FXC_PROTOCOL_H

#include <stdint.h>

/* The source follows. */
typedef struct fxc_request {
  char name[64], entry[16], target[16];
  uint32_t flags, size;
} fxc_request;

/* The bytecode follows or, after a failure, the compiler's messages. */
typedef struct fxc_reply {
  int32_t result;
  uint32_t size;
} fxc_reply;

#endif
