/* The frame of the portml command. A subcommand is one file in commands/ that defines a
 * cli_command, declared below and listed in main.c. */
#ifndef FRONTENDS_CLI_CLI_H
#define FRONTENDS_CLI_CLI_H

#include <portml/portml.h>

#include "base/arena.h"
#include "base/try.h"

typedef struct cli_option {
  const char *name;  /* without its dashes */
  const char *value; /* what the help calls its value; null for a flag */
  const char *help;
  bool repeats;
} cli_option;

typedef struct cli_argument {
  const cli_option *option;
  const char *value; /* empty for a flag */
} cli_argument;

/* One run of the command. It frees its pool and releases what it keeps when the run ends. */
typedef struct cli {
  arena pool;
  const struct cli_command *command;
  const char *operand;
  ARENA_LIST(cli_argument) arguments;
  ARENA_LIST(void *) kept;
  pml_instance *instance;
  bool misused;
  bool shows_news; /* prints the log down to PML_LOG_INFO */
  bool shows_progress;
  uint32_t finished_tasks; /* of those that reported progress */
} cli;

typedef struct cli_command {
  const char *name;
  const char *operand; /* such as "MODEL"; in brackets if optional; null if there is none */
  const char *summary;
  const char *details;          /* lines for its own --help */
  const cli_option *options[6]; /* groups, each ending in a zeroed entry */
  /* The frame prints the message of a failure. PML_ERROR_UNSUPPORTED exits with 3, the result of
   * cli_fail_usage with 2, and any other failure with 1. */
  pml_status (*run)(cli *run);
} cli_command;

extern const cli_command providers_command, run_command, bench_command, explain_command,
    compare_command, tune_command, check_command, conformance_command, report_command;

/* How long a plugin may take to load and list its devices. */
#define CLI_PROBE_TIMEOUT_NS 30000000000u

/* The whole program. The arguments are UTF-8. */
int cli_main(int count, char **arguments);

/* Fills the operand and arguments from the words after the subcommand's name, which is words[0]. */
pml_status cli_parse(cli *run, int count, char **words);
void cli_print_help(const cli_command *command);

/* Null if the option was not given, or not that often. */
const char *cli_value(const cli *run, const char *option);
const char *cli_value_at(const cli *run, const char *option, uint32_t index);

/* All the values of an option that repeats. */
pml_status cli_values(cli *run, const char *option, uint32_t *out_count,
                      const char *const **out_values);

/* The first two leave the result as it is if the option was not given. */
pml_status cli_count(cli *run, const char *option, uint64_t least, uint64_t most,
                     uint64_t *out_count);
pml_status cli_real(cli *run, const char *option, double least, double most, double *out_real);
bool parse_count(const char *digits, uint64_t least, uint64_t most, uint64_t *out_count);

#define cli_fail_usage(run, ...)                                                                   \
  ((run)->misused = true, pml_fail(PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__))

/* PML_OK for a pointer that is set, and otherwise out of memory. */
pml_status cli_allocated(const void *memory);

/* PML_OK for an errno value of 0, and otherwise "cannot VERB PATH: cause". */
pml_status cli_file_result(int error, const char *verb, const char *path);

/* Puts "CONTEXT: " before the message of a failed status. */
pml_status cli_within(pml_status status, const char *context);

/* Takes over a reference until the run ends. */
pml_status cli_keep(cli *run, void *object);

/* --manifest and --verbose, which cli_instance reads. */
extern const cli_option instance_options[];

/* --provider, --no-fallback, --threads and --option, which the device functions read. */
extern const cli_option device_options[];

/* The run keeps what these three give. Null `providers` takes the default order. */
pml_status cli_instance(cli *run, pml_instance **out_instance);
pml_status cli_describe_device(cli *run, const char *providers, pml_device_desc *out_desc);
pml_status cli_create_device(cli *run, const char *providers, pml_device **out_device);

#endif
