/* A whole run: each provider alone, then graphs split among them all, then the reports. */
#include <string.h>

#include "base/file.h"
#include "conformance/check/opening.h"
#include "conformance/runner/coverage.h"
#include "conformance/runner/trial.h"
#include "conformance/saved_case.h"

enum { JSON_FILE_LIMIT = 512 << 20 };

static pml_status load_replay(campaign *run, saved_case *saved) {
  conformance_options *options = &run->shared.options;
  file_mapping file;
  int error = file_read(&run->pool, options->replay, JSON_FILE_LIMIT, &file);
  if (error) return pml_fail(PML_ERROR_IO, "cannot read %s: %s", options->replay, strerror(error));
  pml_status status = saved_case_read(&run->pool, run->inert, file.bytes, file.size, saved);
  if (status != PML_OK) return pml_fail(status, "%s: %s", options->replay, pml_error_message());
  run->replayed_name = saved->name;
  run->shared.replayed = saved->test;
  options->seed = saved->seed;
  options->flags |= saved->flags;
  return PML_OK;
}

static pml_status list_providers(campaign *run, name_list *names) {
  const char *list = run->shared.options.providers;
  if (list && strlen(list) >= MAX_PROVIDERS_LENGTH)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the list of providers is longer than %d bytes",
                    MAX_PROVIDERS_LENGTH - 1);
  while (list && *(list += strspn(list, ", "))) {
    int length = (int)strcspn(list, ", ");
    PUSH(&run->pool, names, FORMAT(&run->pool, "%.*s", length, list));
    list += length;
  }
  if (list) return PML_OK;
  pml_instance *instance;
  pml_provider_info info = {sizeof info};
  pml_status status = open_tested_instance(&run->shared.options, 0, NULL, &instance);
  for (uint32_t i = 0; status == PML_OK && pml_instance_get_provider(instance, i, &info) == PML_OK;
       i++)
    PUSH(&run->pool, names, FORMAT(&run->pool, "%s", info.name));
  pml_release(instance);
  return status;
}

static pml_status run_target(campaign *run, results *all, const char *providers) {
  target *t = NEW(&run->pool, target, 1);
  t->providers = providers;
  TRY(trial_run(run, t));
  PUSH(&run->pool, &all->targets, t);
  return PML_OK;
}

static pml_status run_targets(campaign *run, results *all) {
  const conformance_options *options = &run->shared.options;
  const test_case *replayed = run->shared.replayed;
  if (replayed && replayed->nodes.items->adapter != PML_NONE) {
    if (options->providers) return run_target(run, all, options->providers);
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "this graph is split among providers; name them with --provider");
  }
  name_list names = {0};
  const char *together = "";
  TRY(list_providers(run, &names));
  for (uint32_t i = 0; i < names.count; i++) {
    pml_status status = run_target(run, all, names.items[i]);
    if (status == PML_OK)
      together = FORMAT(&run->pool, "%s,%s", together, names.items[i]);
    else if (!options->providers &&
             (status == PML_ERROR_NOT_FOUND || status == PML_ERROR_UNSUPPORTED))
      printf("skipped %s\n", pml_error_message());
    else
      return status;
  }
  if (!all->targets.count)
    return pml_fail(PML_ERROR_NOT_FOUND, "there is no provider with a device");
  return all->targets.count > 1 && !options->replay ? run_target(run, all, together + 1) : PML_OK;
}

static pml_status write_report(const results *all, const char *path,
                               void (*write)(const results *, text *)) {
  if (!path) return PML_OK;
  text body = {0};
  write(all, &body);
  pml_status status = write_text_file(path, &body);
  text_release(&body);
  return status;
}

static pml_status conclude(const results *all) {
  uint32_t counts[VERDICT_COUNT] = {0}, total = 0;
  for (uint32_t i = 0; i < all->targets.count; i++) {
    total += all->targets.items[i]->outcomes.count;
    for (verdict v = 0; v < VERDICT_COUNT; v++) counts[v] += all->targets.items[i]->total.cases[v];
  }
  if (counts[VERDICT_FAILED])
    return pml_fail(PML_ERROR_PROVIDER, "%u of %u cases failed", counts[VERDICT_FAILED], total);
  if (!total)
    return pml_fail(PML_ERROR_NOT_FOUND, "no case was selected; --list shows their names");
  return counts[VERDICT_PASSED] ? PML_OK
                                : pml_fail(PML_ERROR_UNSUPPORTED, "every case was declined");
}

static pml_status run_all(campaign *run, saved_case *saved) {
  const conformance_options *options = &run->shared.options;
  results all = {options};
  TRY(inert_device_create(&run->inert));
  if (options->replay) TRY(load_replay(run, saved));
  TRY(run_targets(run, &all));
  if (options->list_only) return PML_OK;
  TRY(write_report(&all, options->junit_path, report_junit));
  TRY(write_report(&all, options->json_path, report_json));
  TRY(write_report(&all, options->html_path, report_html));
  return conclude(&all);
}

pml_status conformance_run(const conformance_options *options) {
  campaign run = {{*options}};
  saved_case saved = {0};
  pml_status status = run_all(&run, &saved);
  fflush(stdout);
  pml_release(saved.graph);
  pml_release(run.inert);
  arena_release(&run.pool);
  return status;
}
