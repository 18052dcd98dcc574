/* What subcommands share: failures, the instance and devices. */
#include "frontends/cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_THREADS = 1024, PROGRESS_COLUMNS = 79 };

const cli_option instance_options[] = {
    {"manifest", "PATH", "Also use the provider that this manifest describes", true},
    {"verbose", NULL, "Print the library's log"},
    {0}};

const cli_option device_options[] = {
    {"provider", "NAME[:INDEX][,...]", "Try these in order, then cpu (default: all, best first)"},
    {"no-fallback", NULL, "Fail instead of falling back to cpu"},
    {"threads", "N", "Threads for the CPU provider (default: every core)"},
    {"option", "[PROVIDER:]KEY=VALUE", "Pass an option to providers", true},
    {0}};

pml_status cli_allocated(const void *memory) {
  return memory ? PML_OK : pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
}

pml_status cli_file_result(int error, const char *verb, const char *path) {
  if (!error) return PML_OK;
  return pml_fail(PML_ERROR_IO, "cannot %s %s: %s", verb, path,
                  error == ENODEV ? "it is not a regular file" : strerror(error));
}

pml_status cli_within(pml_status status, const char *context) {
  return status == PML_OK ? PML_OK : pml_fail(status, "%s: %s", context, pml_error_message());
}

pml_status cli_keep(cli *run, void *object) {
  if (ARENA_PUSH(&run->pool, &run->kept, object)) return PML_OK;
  pml_release(object);
  return cli_allocated(NULL);
}

static void clear_progress(cli *run) {
  if (run->shows_progress) fprintf(stderr, "\r%*s\r", PROGRESS_COLUMNS, "");
  run->shows_progress = false;
}

static void print_log(void *user_data, pml_log_level level, const char *message) {
  cli *run = user_data;
  if (level > (run->shows_news ? PML_LOG_INFO : PML_LOG_WARNING) && !cli_value(run, "verbose"))
    return;
  clear_progress(run);
  fprintf(stderr, "portml: %s%s\n", level <= PML_LOG_WARNING ? "warning: " : "", message);
}

/* A bar, on a terminal only. */
static void print_progress(void *user_data, const char *task, uint64_t done, uint64_t total) {
  static const char full[] = "####################";
  cli *run = user_data;
  if (done >= total) {
    run->finished_tasks++;
    clear_progress(run);
  } else if (isatty(fileno(stderr))) {
    int width = sizeof full - 1, rest = PROGRESS_COLUMNS - width - 3;
    int filled = (int)((double)done / (double)total * width);
    fprintf(stderr, "\r[%-*.*s] %-*.*s", width, filled, full, rest, rest, task);
    run->shows_progress = true;
  }
}

pml_status cli_instance(cli *run, pml_instance **out_instance) {
  *out_instance = run->instance;
  if (run->instance) return PML_OK;
  pml_instance_desc desc = {sizeof desc, .log = print_log, .progress = print_progress,
                            .user_data = run};
  TRY(pml_instance_create(&desc, out_instance));
  TRY(cli_keep(run, *out_instance));
  const char *path;
  for (uint32_t index = 0; (path = cli_value_at(run, "manifest", index)); index++)
    TRY(pml_instance_add_manifest(*out_instance, path));
  run->instance = *out_instance;
  return PML_OK;
}

static pml_status parse_provider_option(cli *run, const char *word, pml_option *out_option) {
  char *key = arena_copy_string(&run->pool, word);
  TRY(cli_allocated(key));
  char *equals = strchr(key, '=');
  if (!equals)
    return cli_fail_usage(run, "--option is '%s'; it must be [PROVIDER:]KEY=VALUE", word);
  *equals = '\0';
  char *colon = strchr(key, ':');
  if (colon) *colon = '\0';
  *out_option = (pml_option){colon ? key : NULL, colon ? colon + 1 : key, equals + 1};
  return PML_OK;
}

pml_status cli_describe_device(cli *run, const char *providers, pml_device_desc *out_desc) {
  pml_option *options = ARENA_NEW(&run->pool, pml_option, run->arguments.count);
  TRY(cli_allocated(options));
  uint32_t count = 0;
  for (const char *word; (word = cli_value_at(run, "option", count)); count++)
    TRY(parse_provider_option(run, word, &options[count]));
  uint64_t threads = 0;
  TRY(cli_count(run, "threads", 1, MAX_THREADS, &threads));
  if (threads) options[count++] = (pml_option){NULL, "threads", cli_value(run, "threads")};
  *out_desc = (pml_device_desc){sizeof *out_desc,
                                cli_value(run, "no-fallback") ? PML_DEVICE_NO_FALLBACK : 0,
                                providers, .option_count = count, .options = options};
  return PML_OK;
}

pml_status cli_create_device(cli *run, const char *providers, pml_device **out_device) {
  pml_device_desc desc;
  pml_instance *instance;
  TRY(cli_describe_device(run, providers, &desc));
  TRY(cli_instance(run, &instance));
  TRY(pml_device_create(instance, &desc, out_device));
  return cli_keep(run, *out_device);
}
