/* Runs a case on a device through the explicit API, and checks what it did.
 *
 * Here and in scripts, PML_ERROR_UNSUPPORTED means that the provider declined the case, and any
 * other error that it failed. */
#ifndef CONFORMANCE_CHECK_EXECUTION_H
#define CONFORMANCE_CHECK_EXECUTION_H

#include "base/try.h"
#include "conformance/check/expectation.h"
#include "conformance/check/guarded.h"
#include "conformance/conformance.h"
#include "conformance/wiring.h"

/* The most that a case asked of the provider. */
typedef struct reach {
  uint32_t partition_nodes, axis;
  uint64_t elements;
} reach;

/* What one case runs in. The caller sets the first fields, and ends with bench_release. */
typedef struct bench {
  pml_device *device;
  pml_execution_flags flags; /* added to each case's own */
  /* For scripts that open the device again. */
  const conformance_options *options;
  const char *providers;

  arena pool;
  object_list objects;
  tally counts;
  reach reached;
  text kernels; /* the names of those that were compiled */
} bench;

/* The bench may be used again. */
void bench_release(bench *b);

/* Hands over a reference, and returns the object. */
void *bench_keep(bench *b, void *object);

void pause_for(uint32_t milliseconds);

/* For calls that must work: any error is a failure of the case, named after the call. */
pml_status must(const char *call, pml_status status);
#define MUST(function, ...) TRY(must(#function, function(__VA_ARGS__)))

typedef struct execution {
  bench *bench;
  test_case test;
  uint32_t run;
  expected_value *expected; /* for that run */
  pml_heap owned_heap;
  pml_graph_node_desc *constants; /* by value; those that are set beforehand are kept */

  pml_compiled_operator *compiled;
  value_list inputs, outputs;
  region **regions; /* by value; null where nothing is bound */
  region *temporary, *persistent, *initial_temporary;
  ARENA_LIST(guarded_buffer *) buffers; /* all but the persistent one and those of owned inputs */
  guarded_buffer *owned;

  /* Ready for a binding table: at execution, and then at initialization. */
  pml_binding_desc *input_bindings, *output_bindings;
  pml_buffer_array_binding owned_bindings;
} execution;

/* All of it: compiles, initializes, then runs and checks as often as the case says. */
pml_status execution_run_case(bench *b, const test_case *test);

/* The steps, in order. */
execution *execution_start(bench *b, const test_case *test);
pml_status execution_check_support(const execution *e); /* compiling does this too */
pml_status execution_compile(execution *e);             /* also makes the buffers */
pml_status execution_initialize(execution *e);          /* then spoils the owned inputs */
pml_status execution_bind(const execution *e, pml_binding_table *table);
pml_status execution_load(execution *e, uint32_t run); /* sends inputs, and poisons the rest */
pml_status execution_verify(execution *e);

/* The parts of compiling that a session needs too. The first also checks support, and sets
 * `expected`, `inputs` and `outputs`. */
pml_status execution_wire(execution *e, wiring *out_wiring);
void execution_note_compiled(const execution *e); /* the bench's kernels and reach */

/* Binds an initializer of these targets, with a temporary resource of its own. */
pml_status execution_bind_initializer(uint32_t count, execution *const *targets,
                                      pml_operator_initializer *initializer,
                                      pml_binding_table **out_table);

/* A closed list that executes it. */
pml_status execution_record(execution *e, pml_command_list **out_list);

/* Loads, submits the list and verifies. */
pml_status execution_repeat(execution *e, pml_command_list *list, uint32_t run);

/* Objects that the bench keeps. */
pml_status bench_table(bench *b, void *dispatchable, pml_binding_table **out_table);
pml_status bench_list(bench *b, pml_command_list **out_list);
pml_status bench_buffer(bench *b, uint64_t size, pml_heap heap, pml_buffer **out_buffer);

/* These two return the library's own status. */
pml_status bench_record(bench *b, pml_command_list *list, void *dispatchable,
                        pml_binding_table *table);
pml_status bench_submit(bench *b, pml_command_list *list); /* and waits */

/* A closed list of one dispatch. */
pml_status bench_dispatch_list(bench *b, void *dispatchable, pml_binding_table *table,
                               pml_command_list **out_list);

#endif
