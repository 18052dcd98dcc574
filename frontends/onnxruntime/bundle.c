#include "frontends/onnxruntime/bundle.h"

#include <string.h>

#include <portml/dispatch.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "frontends/onnx/file/decode.h"

enum { FORMAT_VERSION = 1 };

/* After it come the weights, the nodes, the saved partitions, and a checksum of all before. */
typedef struct bundle_header {
  char magic[4];
  uint32_t version;
  uint64_t nodes_size, saved_size;
} bundle_header;

static const bundle_header blank_header = {{'P', 'M', 'L', 'B'}, FORMAT_VERSION};

pml_status bundle_make(const pml_onnx_model *model, file_mapping saved, arena *pool,
                       bundle *out_bundle) {
  part_list parts = {0};
  bundle_header *header = arena_copy(pool, &blank_header, 1, sizeof blank_header);
  if (!header || !ARENA_PUSH(pool, &parts, (file_mapping){header, sizeof *header}))
    return out_of_memory();
  text encoded = {0};
  pml_status status = encode_model(&model->graph, pool, &parts, &encoded);
  file_mapping nodes = {arena_copy(pool, encoded.bytes, encoded.size, 1), encoded.size};
  text_release(&encoded);
  TRY(status);
  if (!nodes.bytes || !ARENA_PUSH(pool, &parts, nodes) || !ARENA_PUSH(pool, &parts, saved))
    return out_of_memory();
  header->nodes_size = nodes.size;
  header->saved_size = saved.size;
  pml_guid checksum = hash_joined(parts.count, parts.items);
  file_mapping last = {arena_copy(pool, &checksum, 1, sizeof checksum), sizeof checksum};
  if (!last.bytes || !ARENA_PUSH(pool, &parts, last)) return out_of_memory();
  *out_bundle = (bundle){parts, checksum};
  return PML_OK;
}

static pml_status read_header(file_mapping bytes, bundle_header *out_header) {
  if (bytes.size < sizeof *out_header + sizeof(pml_guid) ||
      memcmp(bytes.bytes, blank_header.magic, sizeof blank_header.magic) != 0)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it is not a context of PortML's");
  memcpy(out_header, bytes.bytes, sizeof *out_header);
  if (out_header->version != FORMAT_VERSION)
    return pml_fail(PML_ERROR_UNSUPPORTED, "its format has version %u, and this plugin reads %d",
                    out_header->version, FORMAT_VERSION);
  bytes.size -= sizeof(pml_guid);
  pml_guid checksum = hash_joined(1, &bytes);
  if (memcmp(&checksum, (const char *)bytes.bytes + bytes.size, sizeof checksum) != 0 ||
      saturating_add(out_header->nodes_size, out_header->saved_size) >
          bytes.size - sizeof *out_header)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it is damaged or cut short");
  return PML_OK;
}

pml_status bundle_read(pml_onnx_model *model, file_mapping bytes) {
  bundle_header header = {0};
  TRY(read_header(bytes, &header));
  const uint8_t *saved =
      (const uint8_t *)bytes.bytes + bytes.size - sizeof(pml_guid) - header.saved_size;
  decoder source = {&model->pool, {.allocator = &model->allocator}, model, .only_file = bytes};
  pml_status status =
      decode_model(&source, (wire_field){saved - header.nodes_size, (size_t)header.nodes_size});
  arena_release(&source.scratch);
  TRY(status);
  TRY(pml_device_add_saved(model->device, saved, (size_t)header.saved_size));
  file_drop_pages(bytes);
  return model_check(model);
}
