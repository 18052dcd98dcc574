/* Root signatures and pipeline states, from HLSL or from its cached bytecode. */
#include <string.h>

#include "base/hash.h"
#include "providers/d3d12/objects.h"

static const char shader_target[] = "cs_5_1";
/* D3DCOMPILE_IEEE_STRICTNESS, without which NaN is optimized away, and the top optimization level.
 */
static const UINT compile_flags = 1u << 13 | 1u << 15;

static file_mapping bytes_of(ID3DBlob *blob) {
  if (!blob) return (file_mapping){"", 0};
  return (file_mapping){ID3D10Blob_GetBufferPointer(blob), ID3D10Blob_GetBufferSize(blob)};
}

static pml_status create_signature(gpu_queue *queue, const gpu_source *source,
                                   gpu_pipeline *pipeline) {
  D3D12_ROOT_PARAMETER parameters[GPU_MAX_BINDINGS + 1];
  uint32_t count = 0;
  for (; count < source->binding_count; count++)
    parameters[count] =
        (D3D12_ROOT_PARAMETER){D3D12_ROOT_PARAMETER_TYPE_UAV, .Descriptor.ShaderRegister = count};
  if (source->argument_count)
    parameters[count++] =
        (D3D12_ROOT_PARAMETER){D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS,
                               .Constants.Num32BitValues = source->argument_count};
  ID3DBlob *blob = NULL;
  HRESULT result = queue->runtime->serialize_root_signature(
      &(D3D12_ROOT_SIGNATURE_DESC){count, parameters}, D3D_ROOT_SIGNATURE_VERSION_1, &blob, NULL);
  file_mapping serialized = bytes_of(blob);
  if (SUCCEEDED(result))
    result =
        ID3D12Device_CreateRootSignature(queue->device, 0, serialized.bytes, serialized.size,
                                         &IID_ID3D12RootSignature, (void **)&pipeline->signature);
  d3d12_release(blob);
  return d3d12_check(queue->host, result, "CreateRootSignature");
}

/* FXC's warnings would fill the message. */
static file_mapping from_first_error(file_mapping log) {
  static const char marker[] = ": error ";
  const char *line = log.bytes, *end = line + log.size;
  for (const char *at = line; (size_t)(end - at) >= strlen(marker); at++) {
    if (*at == '\n') line = at + 1;
    if (!memcmp(at, marker, strlen(marker))) return (file_mapping){line, (size_t)(end - line)};
  }
  return log;
}

static pml_status compile(gpu_queue *queue, const gpu_source *source, ID3DBlob **out_code) {
  const pml_host *host = queue->host;
  if (!queue->runtime->compile)
    return host->fail(PML_ERROR_UNSUPPORTED, "this system has no d3dcompiler_47.dll");
  ID3DBlob *errors = NULL;
  HRESULT result =
      queue->runtime->compile(source->text, strlen(source->text), source->name, NULL, NULL, "main",
                              shader_target, compile_flags, 0, out_code, &errors);
  file_mapping log = from_first_error(bytes_of(errors));
  pml_status status = d3d12_check(host, result, "D3DCompile");
  if (status != PML_OK && log.size)
    status = host->fail(status, "the HLSL compiler refused kernel %s: %.*s", source->name,
                        (int)log.size, (const char *)log.bytes);
  d3d12_release(errors);
  return status;
}

static pml_status create_state(gpu_queue *queue, const gpu_source *source, gpu_pipeline *pipeline) {
  pml_guid key = {0};
  HASH_ADD(&key, shader_target);
  HASH_ADD(&key, compile_flags);
  hash_add(&key, source->text, strlen(source->text));

  arena scratch = {.allocator = queue->host->allocator};
  ID3DBlob *compiled = NULL;
  file_mapping code;
  if (!disk_cache_load(queue->cache, &key, &scratch, &code)) {
    arena_release(&scratch);
    TRY(compile(queue, source, &compiled));
    code = bytes_of(compiled);
    disk_cache_store(queue->cache, &key, code.bytes, code.size);
  }
  D3D12_COMPUTE_PIPELINE_STATE_DESC desc = {pipeline->signature, {code.bytes, code.size}};
  HRESULT result = ID3D12Device_CreateComputePipelineState(
      queue->device, &desc, &IID_ID3D12PipelineState, (void **)&pipeline->state);
  d3d12_release(compiled);
  arena_release(&scratch);
  return d3d12_check(queue->host, result, "CreateComputePipelineState");
}

static void release_pipeline(gpu_queue *queue, gpu_pipeline *pipeline) {
  d3d12_release(pipeline->state);
  d3d12_release(pipeline->signature);
  memory_free(queue->host->allocator, pipeline);
}

static pml_status create_pipeline(gpu_queue *queue, const gpu_source *source,
                                  gpu_pipeline **out_pipeline) {
  gpu_pipeline *pipeline = MEMORY_NEW(queue->host->allocator, gpu_pipeline, 1);
  if (!pipeline) return d3d12_out_of_memory(queue->host);
  pml_status status = create_signature(queue, source, pipeline);
  if (status == PML_OK) status = create_state(queue, source, pipeline);
  if (status == PML_OK)
    *out_pipeline = pipeline;
  else
    release_pipeline(queue, pipeline);
  return status;
}

void d3d12_add_pipeline_entries(gpu_driver *driver) {
  driver->create_pipeline = create_pipeline;
  driver->release_pipeline = release_pipeline;
}
