/* portml-probe PIPE MANIFEST: the child process that tries a plugin, as Windows has no fork. */
#include <stdio.h>
#include <string.h>

#include <portml/instance.h>

#include "base/try.h"
#include "base/windows/native.h"
#include "core/windows/probe_verdict.h"

static pml_status load_and_list(const char *manifest) {
  pml_instance *instance;
  pml_provider_info provider = {sizeof provider};
  pml_adapter_info adapter = {sizeof adapter};
  TRY(pml_instance_create(&(pml_instance_desc){sizeof(pml_instance_desc), PML_INSTANCE_NO_SEARCH},
                          &instance));
  TRY(pml_instance_add_manifest(instance, manifest));
  TRY(pml_instance_get_provider(instance, 0, &provider));
  pml_status status = PML_OK;
  for (uint32_t index = 0; status == PML_OK; index++)
    status = pml_instance_get_adapter(instance, provider.name, index, &adapter);
  return status == PML_ERROR_NOT_FOUND ? PML_OK : status;
}

/* The parent names the provider itself. */
static const char *cause_of(const char *message) {
  static const char lead[] = "cannot be used: ";
  const char *found = strstr(message, lead);
  return found ? found + sizeof lead - 1 : message;
}

int wmain(int count, wchar_t **arguments);

int wmain(int count, wchar_t **arguments) {
  if (count != 3) return 2;
  end_crashes_quietly();
  arena pool = {0};
  probe_verdict verdict = {load_and_list(utf8_from_wide(&pool, arguments[2]))};
  snprintf(verdict.message, sizeof verdict.message, "%s", cause_of(pml_error_message()));
  DWORD written;
  WriteFile((HANDLE)(uintptr_t)wcstoul(arguments[1], NULL, 10), &verdict, sizeof verdict, &written,
            NULL);
  return !TerminateProcess(GetCurrentProcess(), 0); /* without the plugin's exit handlers */
}
