/* The build tool that writes the manifest of a plugin from the plugin's own table. */
#include <stdio.h>
#include <string.h>

#include <portml/instance.h>

#include "base/file.h"

int main(int argument_count, char **arguments) {
  if (argument_count != 4) {
    fputs("usage: portml_write_manifest LIBRARY PATH_IN_MANIFEST OUTPUT\n", stderr);
    return 2;
  }
  const pml_instance_desc desc = {sizeof desc, .flags = PML_INSTANCE_NO_SEARCH};
  pml_instance *instance;
  pml_blob *json = NULL;
  pml_status status = pml_instance_create(&desc, &instance);
  if (status == PML_OK)
    status = pml_instance_generate_manifest(instance, arguments[1], arguments[2], &json);
  if (status == PML_OK) {
    int error =
        file_replace(arguments[3], 1, &(file_mapping){pml_blob_text(json), pml_blob_size(json)});
    if (error) status = pml_fail(PML_ERROR_IO, "%s: %s", arguments[3], strerror(error));
  }
  if (status != PML_OK) fprintf(stderr, "portml_write_manifest: %s\n", pml_error_message());
  pml_release(json);
  pml_release(instance);
  return status != PML_OK;
}
