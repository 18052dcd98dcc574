/* The tutorial's provider, from a sibling library, after whatever UNRULY_BEHAVIOUR asks for. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <portml/provider.h>

pml_status tutorial_main(const pml_host *host, const pml_provider **out_provider);

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  const char *behaviour = getenv("UNRULY_BEHAVIOUR");
  if (!behaviour) return tutorial_main(host, out_provider);
  if (!strcmp(behaviour, "crash")) abort();
  if (!strcmp(behaviour, "exit")) _exit(3);
  while (!strcmp(behaviour, "hang")) sleep(1);
  if (!strcmp(behaviour, "lack")) return host->fail(PML_ERROR_UNSUPPORTED, "no driver");
  return host->fail(PML_ERROR_INVALID_ARGUMENT, "no licence");
}
