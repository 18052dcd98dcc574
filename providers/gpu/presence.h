/* Whether loading a driver can find anything but a software device. */
#ifndef GPU_PRESENCE_H
#define GPU_PRESENCE_H

#include <stdbool.h>

/* False only if this process can reach no GPU. It asks the operating system, and no driver. */
bool gpu_may_be_present(void);

#endif
