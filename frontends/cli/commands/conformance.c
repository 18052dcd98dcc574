#include <string.h>

#include "conformance/conformance.h"
#include "frontends/cli/model.h"

enum { MAX_JOBS = 64, MAX_TIMEOUT_SECONDS = 86400 };

static const cli_option options[] = {
    {"provider", "NAME[:INDEX][,...]",
     "Test each alone, then graphs split among them (default: all)"},
    {"manifest", "PATH", "Also use the provider that this manifest describes", true},
    {"option", "[PROVIDER:]KEY=VALUE", "Pass an option to providers, such as cpu:isa=avx2", true},
    {"threads", "N", "Threads for the CPU provider (default: every core)"},
    {"no-fallback", NULL, "Always on here"},
    {"plain-kernels", NULL, "Disable meta commands: no matrix units, no Winograd"},
    {"reduced-precision", NULL, "Allow reduced precision, and widen the bounds to match"},
    {"level", "quick|full", "How many cases of each kind (default: quick)"},
    {"filter", "PATTERN[,...]", "Only cases that match, such as Gemm, float16 or 'kernel/gemm*'"},
    {"exclude", "PATTERN[,...]", "Leave out cases that match"},
    {"sample", "N", "Only about one case in N"},
    {"seed", "N", "Draw other cases (default: 0)"},
    {"replay", "FILE", "Run one saved case"},
    {"list", NULL, "Print the names of the cases instead of running them"},
    {"forbid-declines", NULL, "Count a declined case as failed"},
    {"jobs", "N", "Worker processes (default: one per core, up to 8)"},
    {"timeout", "SECONDS", "When a case counts as hung (default: 120)"},
    {"in-process", NULL, "Use no worker process, for a debugger"},
    {"failures", "DIR", "Where failed cases are saved (default: conformance-failures)"},
    {"junit", "FILE", "Write a JUnit report"},
    {"json", "FILE", "Write a JSON report"},
    {"html", "FILE", "Write the matrix of operators and types"},
    {"verbose", NULL, "Print every case, with its operators and kernels"},
    {0}};

static pml_status read_number(cli *run, const char *option, uint32_t least, uint32_t most,
                              uint32_t *out_number) {
  uint64_t number = 0;
  TRY(cli_count(run, option, least, most, &number));
  *out_number = (uint32_t)number;
  return PML_OK;
}

/* With one provider, an option is addressed to it, so that a mistyped key is refused. */
static pml_status read_providers(cli *run, conformance_options *kit) {
  pml_device_desc device;
  TRY(cli_describe_device(run, kit->providers, &device));
  pml_option *given = arena_copy(&run->pool, device.options, device.option_count, sizeof *given);
  const char *only = NULL;
  if (kit->providers && !strchr(kit->providers, ','))
    only = arena_format(&run->pool, "%.*s", (int)strcspn(kit->providers, ":"), kit->providers);
  TRY(cli_allocated(run->pool.failed ? NULL : run));
  for (uint32_t index = 0; cli_value_at(run, "option", index); index++)
    if (!given[index].provider) given[index].provider = only;
  TRY(cli_values(run, "manifest", &kit->manifest_count, &kit->manifests));
  kit->option_count = device.option_count;
  kit->options = given;
  return PML_OK;
}

static pml_status run_conformance(cli *run) {
  const char *level = cli_value(run, "level");
  conformance_options kit = {.providers = cli_value(run, "provider"),
                             .flags = model_flags(run),
                             .full = level && strcmp(level, "full") == 0,
                             .filter = cli_value(run, "filter"),
                             .exclude = cli_value(run, "exclude"),
                             .replay = cli_value(run, "replay"),
                             .in_process = cli_value(run, "in-process"),
                             .forbid_declines = cli_value(run, "forbid-declines"),
                             .list_only = cli_value(run, "list"),
                             .verbose = cli_value(run, "verbose"),
                             .failure_folder = cli_value(run, "failures"),
                             .junit_path = cli_value(run, "junit"),
                             .json_path = cli_value(run, "json"),
                             .html_path = cli_value(run, "html")};
  if (level && !kit.full && strcmp(level, "quick") != 0)
    return cli_fail_usage(run, "--level is '%s'; it must be quick or full", level);
  TRY(read_number(run, "sample", 1, UINT32_MAX, &kit.sample));
  TRY(read_number(run, "seed", 0, UINT32_MAX, &kit.seed));
  TRY(read_number(run, "jobs", 1, MAX_JOBS, &kit.jobs));
  TRY(read_number(run, "timeout", 1, MAX_TIMEOUT_SECONDS, &kit.timeout_seconds));
  TRY(read_providers(run, &kit));
  return conformance_run(&kit);
}

const cli_command conformance_command = {"conformance",
                                         NULL,
                                         "Check providers against the definitions of the operators",
                                         "Runs every operator and type that a provider claims, "
                                         "with fallback off, and then tuned kernels,\n"
                                         "fused patterns, random graphs, known faults and the "
                                         "lifecycle contracts. Cases have names such\n"
                                         "as Add/float32/0, and a pattern matches whole parts of a "
                                         "name. Each failure is saved for --replay.\n",
                                         {options},
                                         run_conformance};
