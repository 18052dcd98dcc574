/* portml report */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/system.h"
#include "conformance/conformance.h"
#include "frontends/cli/speed_survey.h"

enum { LARGEST_CONFORMANCE_REPORT = 512 << 20 };

typedef struct report {
  cli *run;
  const char *path;
  const char *scratch_path; /* beside it, for what other parts can only write to a file */
  uint64_t sample;
  cJSON *root;
} report;

static bool starts_path(const char *text, const char *at) {
  if (at > text && (isalnum((unsigned char)at[-1]) || strchr("*)]", at[-1]))) return false;
  if (isalpha((unsigned char)*at) && at[1] == ':') at += 2;
  return (*at == '/' || *at == '\\') && at[1] && !isspace((unsigned char)at[1]);
}

/* A path may hold spaces and brackets, so all goes up to the next ": " or the line's end. */
static void remove_paths(char *text) {
  for (char *at = text; *at; at++) {
    if (!starts_path(text, at)) continue;
    const char *rest = at;
    while (*rest && *rest != '\n' && strncmp(rest, ": ", 2) != 0) rest++;
    *at = '*';
    memmove(at + 1, rest, strlen(rest) + 1);
  }
}

static void remove_all_paths(cJSON *item) {
  if (cJSON_IsString(item)) remove_paths(item->valuestring);
  for (cJSON *child = item->child; child; child = child->next) remove_all_paths(child);
}

/* After each stage, so that a driver that crashes leaves all that came before. */
static pml_status save(const report *self) {
  cJSON *copy = cJSON_Duplicate(self->root, true);
  TRY(cli_allocated(copy));
  remove_all_paths(copy);
  return json_save(copy, self->path);
}

static void keep_only_failures(cJSON *target) {
  cJSON *cases = cJSON_GetObjectItem(target, "cases");
  for (cJSON *next, *each = cases ? cases->child : NULL; each; each = next) {
    next = each->next;
    const char *verdict = cJSON_GetStringValue(cJSON_GetObjectItem(each, "verdict"));
    if (verdict && strcmp(verdict, "failed") == 0)
      cJSON_DeleteItemFromObject(each, "saved");
    else
      cJSON_Delete(cJSON_DetachItemViaPointer(cases, each));
  }
  cJSON_DeleteItemFromObject(target, "claims");
  cJSON_DeleteItemFromObject(target, "coverage");
}

/* Its workers are forked, so it comes before this process starts a driver. */
static pml_status add_conformance(report *self) {
  cli *run = self->run;
  conformance_options kit = {cli_value(run, "provider"), .sample = (uint32_t)self->sample,
                             .json_path = self->scratch_path};
  TRY(cli_values(run, "manifest", &kit.manifest_count, &kit.manifests));
  if (conformance_run(&kit) != PML_OK)
    cJSON_AddStringToObject(self->root, "conformance_error", pml_error_message());
  file_mapping file;
  int error = file_read(&run->pool, self->scratch_path, LARGEST_CONFORMANCE_REPORT, &file);
  if (error == ENOENT) return PML_OK;
  TRY(cli_file_result(error, "read", self->scratch_path));
  cJSON *results = cJSON_ParseWithLength(file.bytes, file.size), *target;
  TRY(cli_allocated(results));
  cJSON_AddItemToObject(self->root, "conformance", results);
  cJSON_ArrayForEach(target, cJSON_GetObjectItem(results, "providers")) {
    keep_only_failures(target);
  }
  return cli_file_result(file_remove(self->scratch_path), "remove", self->scratch_path);
}

static pml_status add_speeds(report *self) {
  const cJSON *results = cJSON_GetObjectItem(self->root, "conformance"), *target;
  cJSON *speeds = cJSON_AddObjectToObject(self->root, "speed");
  cJSON_ArrayForEach(target, cJSON_GetObjectItem(results, "providers")) {
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(target, "name"));
    if (!name || strchr(name, ',')) continue; /* graphs split among several */
    cJSON *entry = cJSON_AddObjectToObject(speeds, name);
    if (speed_survey(self->run, name, self->sample, self->scratch_path, entry) != PML_OK)
      cJSON_AddStringToObject(entry, "error", pml_error_message());
    TRY(save(self));
  }
  return PML_OK;
}

static pml_status fill(report *self) {
  cJSON_AddStringToObject(self->root, "library", pml_version());
  cJSON_AddStringToObject(self->root, "system", PORTML_SYSTEM);
  cJSON_AddNumberToObject(self->root, "sample", (double)self->sample);
  TRY(save(self));
  TRY(add_conformance(self));
  TRY(save(self));
  TRY(providers_add_json(self->run, self->root));
  TRY(save(self));
  return add_speeds(self);
}

static pml_status make_report(cli *run) {
  const char *path = cli_value(run, "output");
  report self = {run, path ? path : "portml-report.json", .sample = 1};
  TRY(cli_count(run, "sample", 1, UINT32_MAX, &self.sample));
  self.scratch_path = arena_format(&run->pool, "%s.%" PRIx64, self.path, system_time_ns());
  TRY(cli_allocated(self.scratch_path));
  TRY(cli_allocated(self.root = json_document()));
  pml_status status = fill(&self);
  cJSON_Delete(self.root);
  if (status == PML_OK) printf("Wrote %s. Nothing was sent anywhere.\n", self.path);
  return status;
}

static const cli_option options[] = {
    {"provider", "NAME[:INDEX][,...]", "Only these (default: each provider's best device)"},
    {"output", "FILE", "The report (default: portml-report.json)"},
    {"sample", "N", "Only about one case and one benchmark in N"},
    {0}};

const cli_command report_command = {
    "report",
    NULL,
    "Write one file on how PortML does on this machine's devices",
    "It has each device and driver, the failures of conformance, the speed of a few products\n"
    "before and after tuning, and the tuning file. It has no paths. It takes some minutes.\n",
    {options, instance_options},
    make_report};
