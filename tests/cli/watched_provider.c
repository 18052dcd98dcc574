/* The sparse example, with a record of its work and an identity that the environment can change.
 *
 * It also has com.example.Echo, whose outputs are its first input and a text of its desc. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <portml/provider.h>

#include "base/data_type.h"
#include "base/shape.h"
#include "base/text.h"

pml_status sparse_main(const pml_host *host, const pml_provider **out_provider);

static const pml_provider *sparse(const pml_context *context) {
  const pml_provider *table;
  sparse_main(context->host, &table);
  return table;
}

static const char *setting(const char *name, const char *usual) {
  return getenv(name) ? getenv(name) : usual;
}

/* Notes a call, and fails it if WATCHED_REFUSES names it. */
static pml_status watch(const pml_context *context, const char *call) {
  if (!strcmp(setting("WATCHED_REFUSES", ""), call))
    return context->host->fail(PML_ERROR_PROVIDER, "it was told to refuse");
  FILE *log = fopen(setting("WATCHED_LOG", ""), "a");
  if (log) fprintf(log, "%s\n", call), fclose(log);
  return PML_OK;
}

static const pml_custom_claim *custom_operator(uint32_t index) {
  static const pml_custom_claim claims[] = {
      {"com.example", "SparseGemm", PML_TYPE_BIT(PML_FLOAT32)},
      {"com.example", "Echo", PML_TYPE_BIT(PML_FLOAT32) | PML_TYPE_BIT(PML_INT64)}};
  return index < COUNT_OF(claims) ? &claims[index] : NULL;
}

static bool is_echo(const pml_custom_desc *desc) {
  return !strcmp(desc->name, "Echo");
}

static text describe(const pml_custom_desc *desc) {
  text out = {0};
  text_format(&out, "v%u", desc->version);
  for (uint32_t i = 0; i < desc->input_count; i++)
    text_format(&out, " %s", data_type_name(desc->inputs[i].desc->data_type));
  for (uint32_t at = 0; at < desc->attribute_count; at++) {
    const pml_custom_attribute *own = &desc->attributes[at];
    text_format(&out, " %s=", own->name);
    for (uint32_t i = 0; i < own->count; i++)
      if (own->kind == PML_ATTRIBUTE_INTEGERS)
        text_format(&out, "%" PRId64 ",", ((const int64_t *)own->values)[i]);
      else if (own->kind == PML_ATTRIBUTE_REALS)
        text_format(&out, "%.2f,", ((const float *)own->values)[i]);
      else
        text_format(&out, "'%s',", ((const char *const *)own->values)[i]);
  }
  return out;
}

static pml_status infer_outputs(const pml_context *context, const pml_custom_desc *desc,
                                pml_custom_output *outputs) {
  if (!is_echo(desc)) return sparse(context)->infer_outputs(context, desc, outputs);
  text said = describe(desc);
  if (desc->output_count > 1) outputs[1] = (pml_custom_output){PML_UINT8, 1, {(uint32_t)said.size}};
  text_release(&said);
  return PML_OK;
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  return is_echo(desc->desc) ? PML_OK : sparse(context)->supports(context, desc, flags);
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  if (is_echo(partition->nodes[0]->desc->desc)) return PML_OK;
  pml_status status = watch(context, "compile");
  return status == PML_OK ? sparse(context)->compile(context, partition, out_info) : status;
}

static pml_status save(const pml_context *context, void *executable, pml_save_callback write,
                       void *sink) {
  if (!executable) return context->host->fail(PML_ERROR_UNSUPPORTED, "there is nothing to save");
  pml_status status = watch(context, "save");
  return status == PML_OK ? sparse(context)->save(context, executable, write, sink) : status;
}

static pml_status restore(const pml_context *context, const pml_partition *partition,
                          const void *bytes, size_t size, pml_executable_info *out_info) {
  pml_status status = watch(context, "restore");
  return status == PML_OK ? sparse(context)->restore(context, partition, bytes, size, out_info)
                          : status;
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  const pml_custom_desc *desc = command->partition->nodes[0]->desc->desc;
  if (!is_echo(desc)) return sparse(context)->execute(context, command);
  const pml_buffer_tensor_desc *x = desc->inputs->desc;
  memcpy(command->outputs[0].memory, command->inputs[0].memory,
         (size_t)shape_element_count(x->dimension_count, x->sizes) * data_type_size(x->data_type));
  text said = describe(desc);
  if (desc->output_count > 1) memcpy(command->outputs[1].memory, text_string(&said), said.size);
  text_release(&said);
  return PML_OK;
}

static pml_status open_device(const pml_context *context, const pml_open_info *info,
                              pml_device_info *out_info, void **out_device) {
  (void)context, (void)info, (void)out_device;
  out_info->name = setting("WATCHED_DEVICE", "first");
  out_info->driver = setting("WATCHED_DRIVER", "1");
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static pml_provider table;
  table = *sparse(&(pml_context){host});
  table.name = "watched";
  table.version = setting("WATCHED_VERSION", "1");
  table.data_types |= PML_TYPE_BIT(PML_INT64) | PML_TYPE_BIT(PML_UINT8);
  table.custom_operator = custom_operator;
  table.infer_outputs = infer_outputs;
  table.supports = supports;
  table.compile = compile;
  table.save = save;
  table.restore = restore;
  table.execute = execute;
  table.open_device = open_device;
  *out_provider = &table;
  return PML_OK;
}
