/* A compiled partition. These are the provider's entries of the same names. */
#ifndef CPU_EXECUTABLE_H
#define CPU_EXECUTABLE_H

#include <portml/provider.h>

pml_status cpu_compile(const pml_context *context, const pml_partition *partition,
                       pml_executable_info *out_info);
pml_status cpu_execute(const pml_context *context, const pml_command *command);
void cpu_release_executable(const pml_context *context, void *executable);
pml_status cpu_describe_kernel(const pml_context *context, void *executable, uint32_t index,
                               pml_kernel_info *out_info);

#endif
