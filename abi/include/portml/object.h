/* What all handles share: reference counts, names and private data.
 *
 * A `void *object` is any handle below. Every create call returns one reference. A child keeps its
 * device alive and a device its instance; children of different devices cannot be combined. */
#ifndef PORTML_OBJECT_H
#define PORTML_OBJECT_H

#include <portml/status.h>

typedef struct pml_instance pml_instance;
typedef struct pml_device pml_device;
typedef struct pml_buffer pml_buffer;
typedef struct pml_constant pml_constant;
typedef struct pml_operator pml_operator;
typedef struct pml_compiled_operator pml_compiled_operator;
typedef struct pml_operator_initializer pml_operator_initializer;
typedef struct pml_binding_table pml_binding_table;
typedef struct pml_command_recorder pml_command_recorder;
typedef struct pml_command_list pml_command_list;
typedef struct pml_fence pml_fence;
typedef struct pml_graph pml_graph;
typedef struct pml_builder pml_builder;
typedef struct pml_session pml_session;
typedef struct pml_blob pml_blob;

typedef struct pml_guid {
  uint8_t bytes[16];
} pml_guid;

/* Both are thread-safe and ignore null. */
PML_API void pml_retain(void *object);
PML_API void pml_release(void *object);

/* The device that made `object`, retained for the caller. */
PML_API pml_status pml_object_get_device(void *object, pml_device **out_device);

/* A label for messages and reports. Null removes it. */
PML_API pml_status pml_object_set_name(void *object, const char *name);

/* Stores a copy of the bytes under `key`. Null data with size 0 deletes the entry. */
PML_API pml_status pml_object_set_private_data(void *object, const pml_guid *key, size_t size,
                                               const void *data);

/* Stores and retains another object under `key`. Null deletes the entry. */
PML_API pml_status pml_object_set_private_object(void *object, const pml_guid *key, void *stored);

/* *size is the capacity going in and the stored length coming out; null `data` only asks for it.
 * Gives PML_ERROR_MORE_DATA for a short buffer and PML_ERROR_NOT_FOUND for an unknown key. A stored
 * object is read as its handle, retained for the caller. */
PML_API pml_status pml_object_get_private_data(void *object, const pml_guid *key, size_t *size,
                                               void *data);

/* A blob is immutable text made by the library. The size leaves out the terminating zero. */
PML_API const char *pml_blob_text(const pml_blob *blob);
PML_API size_t pml_blob_size(const pml_blob *blob);

#endif
