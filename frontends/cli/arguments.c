/* A subcommand's options: parsing, lookup and help. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "frontends/cli/cli.h"

enum { BARE_WORD = 1, FIRST_OPTION = 256, MAX_OPTIONS = 48, HELP_COLUMN = 30 };

static const cli_option help_option = {"help", NULL, "Show this text", true};

typedef struct option_list {
  const cli_option *items[MAX_OPTIONS];
  int count;
} option_list;

static option_list options_of(const cli_command *command) {
  option_list list = {{0}};
  for (size_t group = 0; group < COUNT_OF(command->options); group++)
    for (const cli_option *option = command->options[group]; option && option->name; option++)
      list.items[list.count++] = option;
  list.items[list.count++] = &help_option;
  return list;
}

void cli_print_help(const cli_command *command) {
  printf("Usage: portml %s%s%s [OPTION...]\n\n%s.\n\n%s\nOptions:\n", command->name,
         command->operand ? " " : "", command->operand ? command->operand : "", command->summary,
         command->details);
  option_list list = options_of(command);
  for (int index = 0; index < list.count; index++) {
    const cli_option *option = list.items[index];
    int width = printf("  --%s %s", option->name, option->value ? option->value : "");
    if (width >= HELP_COLUMN) width = printf("\n") - 1;
    printf("%*s%s%s\n", HELP_COLUMN - width, "", option->help,
           option->repeats && option->value ? " (repeatable)" : "");
  }
}

static pml_status add_argument(cli *run, const cli_option *option, const char *value) {
  if (option->value && !*value)
    return cli_fail_usage(run, "--%s needs a value: %s", option->name, option->value);
  if (option->value && !option->repeats && cli_value(run, option->name))
    return cli_fail_usage(run, "--%s is given twice", option->name);
  return cli_allocated(
      ARENA_PUSH(&run->pool, &run->arguments, (cli_argument){option, value}) ? run : NULL);
}

/* A bare word is the operand or, after that, one more value of a repeatable option before it. */
static pml_status add_word(cli *run, const cli_option *previous, const char *word) {
  if (run->command->operand && !run->operand) {
    run->operand = word;
    return PML_OK;
  }
  if (previous && previous->repeats && previous->value) return add_argument(run, previous, word);
  return cli_fail_usage(run, "unexpected argument '%s'", word);
}

static pml_status fail_option(cli *run, const option_list *list, const char *word) {
  if (optopt >= FIRST_OPTION) {
    const cli_option *option = list->items[optopt - FIRST_OPTION];
    if (option->value) return add_argument(run, option, "");
    return cli_fail_usage(run, "--%s takes no value", option->name);
  }
  return cli_fail_usage(run, "%s has no option '%s'", run->command->name, word);
}

pml_status cli_parse(cli *run, int count, char **words) {
  option_list list = options_of(run->command);
  struct option table[MAX_OPTIONS + 1] = {{0}};
  for (int index = 0; index < list.count; index++) {
    int takes = list.items[index]->value ? required_argument : no_argument;
    table[index] = (struct option){list.items[index]->name, takes, NULL, FIRST_OPTION + index};
  }
  const cli_option *previous = NULL;
  opterr = 0;
  for (int at = 1, code; (code = getopt_long(count, words, "-h", table, NULL)) != -1; at = optind) {
    if (code == '?') return fail_option(run, &list, words[at]);
    if (code == BARE_WORD) {
      TRY(add_word(run, previous, optarg));
    } else {
      previous = code == 'h' ? &help_option : list.items[code - FIRST_OPTION];
      TRY(add_argument(run, previous, previous->value ? optarg : ""));
    }
  }
  for (; optind < count; optind++) TRY(add_word(run, NULL, words[optind]));
  const char *operand = run->command->operand;
  if (operand && *operand != '[' && !run->operand)
    return cli_fail_usage(run, "%s needs a %s", run->command->name, operand);
  return PML_OK;
}

const char *cli_value_at(const cli *run, const char *option, uint32_t index) {
  for (uint32_t at = 0; at < run->arguments.count; at++) {
    const cli_argument *argument = &run->arguments.items[at];
    if (strcmp(argument->option->name, option) == 0 && index-- == 0) return argument->value;
  }
  return NULL;
}

const char *cli_value(const cli *run, const char *option) {
  return cli_value_at(run, option, 0);
}

bool parse_count(const char *digits, uint64_t least, uint64_t most, uint64_t *out_count) {
  errno = 0;
  *out_count = strtoull(digits, NULL, 10);
  return *digits && !digits[strspn(digits, "0123456789")] && !errno && *out_count >= least &&
         *out_count <= most;
}

pml_status cli_values(cli *run, const char *option, uint32_t *out_count,
                      const char *const **out_values) {
  const char **values = ARENA_NEW(&run->pool, const char *, run->arguments.count + 1);
  TRY(cli_allocated(*out_values = values));
  for (*out_count = 0; (values[*out_count] = cli_value_at(run, option, *out_count));) ++*out_count;
  return PML_OK;
}

pml_status cli_count(cli *run, const char *option, uint64_t least, uint64_t most,
                     uint64_t *out_count) {
  const char *value = cli_value(run, option);
  if (!value || parse_count(value, least, most, out_count)) return PML_OK;
  return cli_fail_usage(run, "--%s is '%s'; it must be a whole number from %" PRIu64 " to %" PRIu64,
                        option, value, least, most);
}

pml_status cli_real(cli *run, const char *option, double least, double most, double *out_real) {
  const char *value = cli_value(run, option);
  if (!value) return PML_OK;
  char *end;
  *out_real = strtod(value, &end);
  if (!*end && *out_real >= least && *out_real <= most) return PML_OK;
  return cli_fail_usage(run, "--%s is '%s'; it must be a number from %g to %g", option, value,
                        least, most);
}
