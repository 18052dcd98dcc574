/* The layouts that plugins and applications were compiled with, checked by every 64-bit build.
 * scripts/abi.py holds every other declaration against the baseline. */
#include <portml/portml.h>
#include <portml/provider.h>

#define AT(type, field, offset)                                                                    \
  _Static_assert(sizeof(void *) != 8 || offsetof(type, field) == (offset), #field " has moved")
#define FROZEN(type, size)                                                                         \
  _Static_assert(sizeof(void *) != 8 || sizeof(type) == (size), #type " has changed in size")

/* A field that was added within tail padding would not show in struct_size. */
#define GROWABLE(type, last, size)                                                                 \
  FROZEN(type, size);                                                                              \
  AT(type, struct_size, 0);                                                                        \
  AT(type, last, (size) - sizeof(__typeof__(((type *)0)->last)))

#define BIT(name) PML_TYPE_BIT(PML_##name)
#define SET(name, bits) _Static_assert((name) == (bits), #name " has other types")
SET(PML_FLOAT_TYPES, BIT(FLOAT16) | BIT(FLOAT32) | BIT(FLOAT64));
SET(PML_SIGNED_TYPES, BIT(INT8) | BIT(INT16) | BIT(INT32) | BIT(INT64));
SET(PML_UNSIGNED_TYPES, BIT(UINT8) | BIT(UINT16) | BIT(UINT32) | BIT(UINT64));
SET(PML_4_BIT_TYPES, BIT(INT4) | BIT(UINT4));

GROWABLE(pml_device_desc, native_device, 48);
GROWABLE(pml_instance_desc, user_data, 40);
GROWABLE(pml_provider_info, loaded, 56);
GROWABLE(pml_adapter_info, host_memory, 56);
GROWABLE(pml_host, constant_copied, 104);
GROWABLE(pml_device_info, memory_size, 40);
GROWABLE(pml_open_info, native_device, 32);
GROWABLE(pml_partition_input, constant_id, 32);
GROWABLE(pml_partition_node, reserved, 72);
GROWABLE(pml_node_work, bytes, 32);
GROWABLE(pml_partition, reserved, 64);
GROWABLE(pml_executable_info, private_size, 56);
GROWABLE(pml_command, user_data, 120);
GROWABLE(pml_buffer_info, memory, 40);
GROWABLE(pml_provider, estimate_transfer, 264);
GROWABLE(pml_route_info, estimated_ns, 48);
GROWABLE(pml_partition_info, estimated_transfer_ns, 64);
GROWABLE(pml_kernel_info, duration_ns, 56);
GROWABLE(pml_operator_schema, fields, 64);
GROWABLE(pml_session_desc, binds_buffers, 32);
GROWABLE(pml_run_desc, user_data, 40);

FROZEN(pml_tensor_desc, 16);
FROZEN(pml_buffer_tensor_desc, 48);
FROZEN(pml_operator_desc, 16);
FROZEN(pml_scalar, 8);
FROZEN(pml_range, 32);
FROZEN(pml_context, 24);
FROZEN(pml_attachment, 16);
FROZEN(pml_allocator, 24);
FROZEN(pml_option, 24);
FROZEN(pml_native_handle, 16);
FROZEN(pml_buffer_binding, 24);
FROZEN(pml_binding_desc, 16);
FROZEN(pml_graph_desc, 72);
FROZEN(pml_graph_node_desc, 16);
FROZEN(pml_graph_edge_desc, 16);
FROZEN(pml_field_schema, 32);
FROZEN(pml_alias, 8);
FROZEN(pml_custom_attribute, 24);
FROZEN(pml_custom_claim, 24);
FROZEN(pml_custom_output, 40);
FROZEN(pml_port_binding, 24);

/* Where the structs of provider ABI 1.0 end. */
AT(pml_partition, aliases, 48);
AT(pml_command, is_cancelled, 104);

AT(pml_host, abi_version, 4);
AT(pml_host, allocator, 8);
AT(pml_host, fail, 16);
AT(pml_host, error_message, 24);
AT(pml_host, log, 32);
AT(pml_host, progress, 40);
AT(pml_host, operator_schema_of, 48);
AT(pml_host, operator_desc_input_count, 56);
AT(pml_host, operator_desc_output_count, 64);
AT(pml_host, operator_desc_input, 72);
AT(pml_host, operator_desc_output, 80);
AT(pml_host, attach_to_constant, 88);
AT(pml_host, constant_copied, 96);
AT(pml_provider, abi_version, 4);
AT(pml_provider, name, 8);
AT(pml_provider, version, 16);
AT(pml_provider, flags, 24);
AT(pml_provider, priority, 28);
AT(pml_provider, data_types, 32);
AT(pml_provider, device_kind, 40);
AT(pml_provider, reserved, 44);
AT(pml_provider, supports, 48);
AT(pml_provider, compile, 56);
AT(pml_provider, execute, 64);
AT(pml_provider, release_executable, 72);
AT(pml_provider, operator_data_types, 80);
AT(pml_provider, create, 88);
AT(pml_provider, destroy, 96);
AT(pml_provider, describe_device, 104);
AT(pml_provider, open_device, 112);
AT(pml_provider, close_device, 120);
AT(pml_provider, create_buffer, 128);
AT(pml_provider, release_buffer, 136);
AT(pml_provider, record, 144);
AT(pml_provider, release_recording, 152);
AT(pml_provider, submit, 160);
AT(pml_provider, wait, 168);
AT(pml_provider, describe_kernel, 176);
AT(pml_provider, set_resident, 184);
AT(pml_provider, after_fork, 192);
AT(pml_provider, estimate_device_kind, 200);
AT(pml_provider, native_device, 208);
AT(pml_provider, custom_operator, 216);
AT(pml_provider, infer_outputs, 224);
AT(pml_provider, save, 232);
AT(pml_provider, restore, 240);
