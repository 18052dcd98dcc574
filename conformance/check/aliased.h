/* Runs a case that has aliases. Only sessions take those. */
#ifndef CONFORMANCE_CHECK_ALIASED_H
#define CONFORMANCE_CHECK_ALIASED_H

#include "conformance/check/execution.h"

bool case_has_aliases(const test_case *test);

/* Each run happens twice: on buffers, and on host memory. */
pml_status aliased_run_case(bench *b, const test_case *test);

/* The same for any case, with runs that are cancelled ever later between those that are checked. */
pml_status cancelled_run_case(bench *b, const test_case *test);

#endif
