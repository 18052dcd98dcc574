/* What becomes of providers in the child of a fork.
 *
 * A driver's threads and kernel objects stay with the parent, and any call to it may then hang,
 * even through a new instance or another API. So once a process has started a provider that cannot
 * survive a fork, its descendants never call one of that sort: not to start it, nor to release. */
#ifndef CORE_INHERITANCE_H
#define CORE_INHERITANCE_H

#include "core/adapter.h"

/* Comes before a provider is started. Fails, naming fork, if it is lost to this process. */
pml_status inheritance_admit(const pml_provider *table);
bool inheritance_is_lost(const pml_provider *table);

/* Comes after a provider has started or opened a device, with or without success. A driver may
 * have left exit handlers that wait for its threads: Mesa's crash in a child. */
void inheritance_guard_exit(const pml_provider *table);

/* For a child that is made to try a plugin, and is killed if that hangs. */
void inheritance_ignore(void);

/* In a child, each open adapter either hears of the fork, or gets a table whose entries fail. */
void inheritance_add_adapter(adapter *opened);
void inheritance_remove_adapter(adapter *closing);

/* For what reaches a provider's memory or code by another way than its table. */
pml_status inheritance_check_adapter(const adapter *self);
bool inheritance_adapter_is_lost(const adapter *self);

#endif
