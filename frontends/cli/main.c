/* Chooses the subcommand, and turns its status into a message and an exit status. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "frontends/cli/cli.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_UNSUPPORTED = 3 };

static const cli_command *const commands[] = {
    &providers_command, &run_command,   &bench_command,       &explain_command, &compare_command,
    &tune_command,      &check_command, &conformance_command, &report_command,
};

static void print_overview(FILE *out) {
  fputs("Usage: portml COMMAND [OPTION...]\n\n"
        "Runs ONNX models and PortML graphs on the providers that it finds.\n\nCommands:\n",
        out);
  for (size_t index = 0; index < COUNT_OF(commands); index++)
    fprintf(out, "  %-13s %s\n", commands[index]->name, commands[index]->summary);
  fputs(
      "\n'portml COMMAND --help' lists a command's options. 'portml --version' prints the "
      "version.\n"
      "\nEnvironment:\n"
      "  PORTML_PROVIDER_PATH       Folders of manifests that replace the search\n"
      "  PORTML_ADD_PROVIDER_PATH   Folders of manifests to search first\n"
      "  PORTML_CACHE_DIR           Where compiled kernels and tuning are kept\n"
      "\nExit status: 0 done, 1 failed or invalid input, 2 wrong usage, 3 valid but unsupported.\n",
      out);
}

static const cli_command *find_command(const char *name) {
  for (size_t index = 0; index < COUNT_OF(commands); index++)
    if (strcmp(commands[index]->name, name) == 0) return commands[index];
  return NULL;
}

static int execute(const cli_command *command, int count, char **words) {
  cli run = {.command = command};
  pml_status status = cli_parse(&run, count, words);
  if (cli_value(&run, "help")) {
    cli_print_help(command);
    status = PML_OK;
  } else if (status == PML_OK) {
    status = command->run(&run);
  }
  if (status != PML_OK) {
    fflush(stdout);
    fprintf(stderr, "portml: %s\n", pml_error_message());
    if (run.misused) fprintf(stderr, "Try 'portml %s --help'.\n", command->name);
  }
  while (run.kept.count) pml_release(run.kept.items[--run.kept.count]);
  arena_release(&run.pool);
  if (status == PML_OK) return EXIT_DONE;
  return run.misused                       ? EXIT_USAGE
         : status == PML_ERROR_UNSUPPORTED ? EXIT_UNSUPPORTED
                                           : EXIT_FAILED;
}

static int dispatch(int count, char **words) {
  if (count < 1) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  if (strcmp(words[0], "--version") == 0) {
    printf("portml %s\n", pml_version());
    return EXIT_DONE;
  }
  bool help = !strcmp(words[0], "help") || !strcmp(words[0], "--help") || !strcmp(words[0], "-h");
  if (help && count == 1) {
    print_overview(stdout);
    return EXIT_DONE;
  }
  const cli_command *command = find_command(words[help]);
  if (!command) {
    fprintf(stderr, "portml: '%s' is not a command\nTry 'portml --help'.\n", words[help]);
    return EXIT_USAGE;
  }
  if (!help) return execute(command, count, words);
  cli_print_help(command);
  return EXIT_DONE;
}

int cli_main(int count, char **arguments) {
  int status = dispatch(count - 1, arguments + 1);
  if (fflush(stdout) == 0 && !ferror(stdout)) return status;
  fprintf(stderr, "portml: cannot write the standard output: %s\n", strerror(errno));
  return EXIT_FAILED;
}
