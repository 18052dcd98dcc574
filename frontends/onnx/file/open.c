#include <errno.h>
#include <string.h>

#include "frontends/onnx/file/decode.h"

static pml_status file_failure(int error) {
  if (error == ENOMEM) return out_of_memory();
  if (error == EFBIG)
    return pml_fail(
        PML_ERROR_INVALID_ARGUMENT,
        "it is too large: an ONNX file holds under 2 GiB, and the rest as external data");
  return pml_fail(error == ENOENT ? PML_ERROR_NOT_FOUND : PML_ERROR_IO, "%s",
                  error == EBUSY ? "it is being written" : strerror(error));
}

static bool has_at(file_mapping file, size_t offset, const char *mark) {
  return file.size >= offset + strlen(mark) &&
         !memcmp((const char *)file.bytes + offset, mark, strlen(mark));
}

static pml_status refuse_lfs_pointer(file_mapping file) {
  if (!has_at(file, 0, "version https://git-lfs")) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                  "it is a Git LFS pointer; fetch the file with git lfs pull");
}

pml_status hold_file(pml_onnx_model *model, const char *path, uint64_t limit,
                     file_mapping *out_file) {
  if (!ARENA_PUSH(&model->pool, &model->files, (file_mapping){0})) return out_of_memory();
  bool in_place = model->open_flags & PML_ONNX_OPEN_MAP_FILES;
  int error = (in_place ? file_map : file_map_snapshot)(path, limit, out_file);
  if (error) return file_failure(error);
  model->files.items[model->files.count - 1] = *out_file;
  return refuse_lfs_pointer(*out_file);
}

static pml_status with_path(pml_status status, const char *path) {
  return status == PML_OK
             ? PML_OK
             : pml_fail(status, "%s: %s", path ? path : "the model", pml_error_message());
}

static pml_status hold_bytes(pml_onnx_model *model, file_mapping *file) {
  if (file->size > INT32_MAX) return file_failure(EFBIG);
  if (!ARENA_PUSH(&model->pool, &model->files, (file_mapping){0})) return out_of_memory();
  file_mapping given = *file;
  int error = file_map_parts(1, &given, file);
  if (error) return file_failure(error);
  model->files.items[0] = *file;
  return refuse_lfs_pointer(*file);
}

/* From the path or, if that is null, from the caller's bytes. */
static pml_status read_model(pml_onnx_model *model, const char *path, file_mapping file) {
  TRY(path ? hold_file(model, path, INT32_MAX, &file) : hold_bytes(model, &file));
  if (has_at(file, 4, "ORTM"))
    return pml_fail(
        PML_ERROR_UNSUPPORTED,
        "it is in ONNX Runtime's own format; open the .onnx file that it was made from");
  decoder source = {&model->pool, {.allocator = &model->allocator}, model, path};
  pml_status status = decode_model(&source, (wire_field){file.bytes, file.size});
  arena_release(&source.scratch);
  TRY(status);
  return model_check(model);
}

static pml_status open_model(pml_device *device, const char *path, file_mapping bytes,
                             const pml_onnx_model_desc *desc, pml_onnx_model **out_model) {
  pml_onnx_model *model;
  TRY(model_create(device, desc, &model));
  pml_status status = with_path(read_model(model, path, bytes), path);
  if (status == PML_OK)
    *out_model = model;
  else
    pml_onnx_model_close(model);
  return status;
}

pml_status pml_onnx_model_open(pml_device *device, const char *path,
                               const pml_onnx_model_desc *desc, pml_onnx_model **out_model) {
  if (out_model) *out_model = NULL;
  if (!path || !out_model) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "path or out_model is null");
  return open_model(device, path, (file_mapping){0}, desc, out_model);
}

pml_status pml_onnx_model_open_bytes(pml_device *device, const void *bytes, size_t size,
                                     const pml_onnx_model_desc *desc, pml_onnx_model **out_model) {
  if (out_model) *out_model = NULL;
  if (!bytes || !out_model)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "bytes or out_model is null");
  return open_model(device, NULL, (file_mapping){bytes, size}, desc, out_model);
}

static pml_status copy_tensor(decoder *source, file_mapping file, pml_onnx_tensor **out_tensor) {
  onnx_weight weight = {0};
  pml_status status = decode_tensor(source, (wire_field){file.bytes, file.size}, DENSE, &weight);
  if (status == PML_ERROR_UNSUPPORTED) pml_fail(status, "%s is not supported", pml_error_message());
  TRY(status);
  size_t size = (size_t)pml_onnx_tensor_size(&weight.tensor);
  pml_onnx_tensor *tensor = memory_allocate_zeroed(NULL, 1, sizeof *tensor + size);
  if (!tensor) return out_of_memory();
  *tensor = weight.tensor;
  tensor->data = memcpy(tensor + 1, weight.tensor.data, size);
  *out_tensor = tensor;
  return PML_OK;
}

pml_status pml_onnx_tensor_read(const char *path, pml_onnx_tensor **out_tensor) {
  if (out_tensor) *out_tensor = NULL;
  if (!path || !out_tensor)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "path or out_tensor is null");
  file_mapping file;
  decoder source = {.pool = &source.scratch};
  int error = file_map_snapshot(path, INT32_MAX, &file);
  pml_status status = error ? file_failure(error) : refuse_lfs_pointer(file);
  if (status == PML_OK) status = copy_tensor(&source, file, out_tensor);
  arena_release(&source.scratch);
  file_unmap(&file);
  return with_path(status, path);
}

void pml_onnx_tensor_free(pml_onnx_tensor *tensor) {
  memory_free(NULL, tensor);
}
