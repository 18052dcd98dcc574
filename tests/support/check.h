/* cmocka, with the headers that it needs first, and assertions on statuses. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <portml/portml.h>

/* Of the graphs that show how the library scales. */
#ifdef PORTML_SANITIZED
enum { LARGE_NODE_COUNT = 3000 };
#else
enum { LARGE_NODE_COUNT = 100000 };
#endif

#define assert_ok(call)                                                                            \
  do {                                                                                             \
    pml_status status_ = (call);                                                                   \
    if (status_ != PML_OK) fail_msg("%s: %s", pml_status_name(status_), pml_error_message());      \
  } while (0)

#define assert_contains(string, part)                                                              \
  do {                                                                                             \
    if (!strstr(string, part)) fail_msg("\"%s\" lacks \"%s\"", string, part);                      \
  } while (0)

/* The call fails with this status, and its message contains `cause`. */
#define assert_fails(call, status, cause)                                                          \
  do {                                                                                             \
    assert_int_equal(call, status);                                                                \
    assert_contains(pml_error_message(), cause);                                                   \
  } while (0)

#endif
