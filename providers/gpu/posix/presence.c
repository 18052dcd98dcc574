#include "providers/gpu/presence.h"

#include <glob.h>
#include <stddef.h>

/* A driver reaches hardware through a device file: a render node or an accelerator's, or that of
 * NVIDIA (with Tegra), AMD's compute driver, WSL, Mali, Adreno, Vivante or PowerVR. */
bool gpu_may_be_present(void) {
  glob_t found;
  int result = glob("/dev/{dri/renderD,accel,nvidia,nvhost,nvgpu,kfd,dxg,mali,kgsl,galcore,pvr}*",
                    GLOB_BRACE | GLOB_NOSORT, NULL, &found);
  globfree(&found);
  return result != GLOB_NOMATCH;
}
