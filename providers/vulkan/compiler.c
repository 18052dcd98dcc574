#include "providers/vulkan/compiler.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <glslang/build_info.h>
#include <string.h>

#include "base/hash.h"

void vulkan_compiler_start(void) {
  glslang_initialize_process();
}

void vulkan_compiler_stop(void) {
  glslang_finalize_process();
}

bool vulkan_compiler_has_matrices(void) {
  return GLSLANG_VERSION_MAJOR >= 13;
}

bool vulkan_compiler_has_narrow_products(void) {
  return GLSLANG_VERSION_MAJOR * 100 + GLSLANG_VERSION_MINOR >= 1503;
}

pml_guid vulkan_compiler_key(const gpu_source *source, bool keeps_nan) {
  const int options[] = {GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH,
                         keeps_nan};
  pml_guid key = {0};
  HASH_ADD(&key, options);
  hash_add(&key, source->text, strlen(source->text));
  return key;
}

/* Returns the log of a failure, or null. */
static const char *translate(const gpu_source *source, bool keeps_nan, glslang_program_t *program,
                             glslang_shader_t **out_shader) {
  glslang_input_t input = {.language = GLSLANG_SOURCE_GLSL,
                           .stage = GLSLANG_STAGE_COMPUTE,
                           .client = GLSLANG_CLIENT_VULKAN,
                           .client_version = GLSLANG_TARGET_VULKAN_1_2,
                           .target_language = GLSLANG_TARGET_SPV,
                           .target_language_version = GLSLANG_TARGET_SPV_1_5,
                           .code = source->text,
                           .default_version = 450,
                           .default_profile = GLSLANG_NO_PROFILE,
                           .messages = GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT,
                           .resource = glslang_default_resource()};
  glslang_shader_t *shader = *out_shader = glslang_shader_create(&input);
  if (keeps_nan) glslang_shader_set_preamble(shader, "#define KEEPS_NAN 1\n");
  if (!glslang_shader_preprocess(shader, &input) || !glslang_shader_parse(shader, &input))
    return glslang_shader_get_info_log(shader);
  glslang_program_add_shader(program, shader);
  if (!glslang_program_link(program, input.messages)) return glslang_program_get_info_log(program);
  /* The drivers optimize for themselves. */
  glslang_program_SPIRV_generate_with_options(program, input.stage,
                                              &(glslang_spv_options_t){.disable_optimizer = true});
  return NULL;
}

pml_status vulkan_compile(const pml_host *host, const gpu_source *source, bool keeps_nan,
                          arena *pool, file_mapping *out_code) {
  glslang_program_t *program = glslang_program_create();
  glslang_shader_t *shader;
  const char *log = translate(source, keeps_nan, program, &shader);
  pml_status status = PML_OK;
  if (log) {
    status = host->fail(PML_ERROR_PROVIDER, "glslang refused the %s kernel: %s", source->name, log);
  } else {
    out_code->size = glslang_program_SPIRV_get_size(program) * sizeof(uint32_t);
    out_code->bytes = arena_copy(pool, glslang_program_SPIRV_get_ptr(program), out_code->size, 1);
    if (!out_code->bytes) status = host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
  }
  glslang_program_delete(program);
  glslang_shader_delete(shader);
  return status;
}
