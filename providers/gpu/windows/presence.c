#include "providers/gpu/presence.h"

/* Only DXGI could tell, and it loads the drivers. */
bool gpu_may_be_present(void) {
  return true;
}
