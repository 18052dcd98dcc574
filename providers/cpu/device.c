#include "providers/cpu/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/data_type.h"
#include "base/try.h"
#include "providers/cpu/machine.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { MOST_THREADS = 1024, USUAL_LEVEL1_SIZE = 32 << 10, USUAL_LEVEL2_SIZE = 512 << 10 };

typedef struct processor_name {
  char text[49];
} processor_name;

static bool always(void) {
  return true;
}

#ifdef CPU_WIDE_ISAS
static bool has_avx2(void) {
  unsigned eax, ebx, ecx, edx;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

typedef struct extended_features {
  unsigned eax, ebx, ecx, edx;
} extended_features;

static extended_features read_extended_features(unsigned subleaf) {
  extended_features bits = {0};
  __get_cpuid_count(7, subleaf, &bits.eax, &bits.ebx, &bits.ecx, &bits.edx);
  return bits;
}

static bool has_avx2_vnni(void) {
  enum { AVX_VNNI = 1 << 4 };
  return has_avx2() && (read_extended_features(1).eax & AVX_VNNI);
}

static bool has_avx512_vnni(void) {
  return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

static bool has_avx512_bf16(void) {
  return has_avx512_vnni() && __builtin_cpu_supports("avx512bf16");
}

static bool has_amx(void) {
  enum { BF16_TILE_AND_INT8 = 1 << 22 | 1 << 24 | 1 << 25, TILE_STATES = 3 << 17 };
  if (!has_avx512_bf16() || (~read_extended_features(0).edx & BF16_TILE_AND_INT8)) return false;
  unsigned saved_states, high;
  __asm__ volatile("xgetbv" : "=a"(saved_states), "=d"(high) : "c"(0));
  return (saved_states & TILE_STATES) == TILE_STATES;
}
#endif

#ifdef __x86_64__
static void read_processor_name(processor_name *name) {
  unsigned words[12] = {0};
  for (unsigned *part = words, leaf = 0x80000002; part < words + 12; part += 4, leaf++)
    __get_cpuid(leaf, &part[0], &part[1], &part[2], &part[3]);
  memcpy(name->text, words, sizeof words);
  for (size_t end = strlen(name->text); end && name->text[end - 1] == ' '; end--)
    name->text[end - 1] = 0;
}
#else
static void read_processor_name(processor_name *name) {
  *name = (processor_name){"AArch64 processor"};
}
#endif

#ifdef CPU_WIDE_ISAS
#define WIDE(is_available, select) is_available, select
#else
#define WIDE(is_available, select) NULL, NULL
#endif

/* Best first. */
static const cpu_isa isas[] = {
    {"amx", WIDE(has_amx, cpu_select_avx512), CPU_DOT | CPU_BF16 | CPU_AMX},
    {"avx512_bf16", WIDE(has_avx512_bf16, cpu_select_avx512), CPU_DOT | CPU_BF16},
    {"avx512_vnni", WIDE(has_avx512_vnni, cpu_select_avx512), CPU_DOT},
    {"avx512", WIDE(has_avx512, cpu_select_avx512), 0},
    {"avx2_vnni", WIDE(has_avx2_vnni, cpu_select_avx2), CPU_DOT},
    {"avx2", WIDE(has_avx2, cpu_select_avx2), 0},
    {"arm_dot", machine_has_arm_dot, cpu_select_baseline, CPU_DOT},
    {"baseline", always, cpu_select_baseline, 0},
    {"amx_emulated", always, cpu_select_baseline, CPU_AMX | CPU_AMX_IS_EMULATED},
};

static bool is_available(const cpu_isa *isa) {
  return isa->is_available && isa->is_available();
}

static const cpu_isa *best_isa(void) {
  const cpu_isa *isa = isas;
  while (!is_available(isa)) isa++;
  return isa;
}

pml_status cpu_create(const pml_host *host, void **out_provider) {
  processor_name *name = MEMORY_NEW(host->allocator, processor_name, 1);
  if (!name) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for the cpu provider");
  read_processor_name(name);
  *out_provider = name;
  return PML_OK;
}

void cpu_destroy(const pml_context *context) {
  memory_free(context->host->allocator, context->provider);
}

pml_status cpu_describe_device(const pml_context *context, uint32_t index,
                               pml_device_info *out_info) {
  if (index != 0) return context->host->fail(PML_ERROR_NOT_FOUND, "cpu has only device 0");
  const char *name = ((const processor_name *)context->provider)->text;
  name += strspn(name, " ");
  out_info->kind = PML_DEVICE_KIND_CPU;
  out_info->name = *name ? name : "Processor";
  out_info->driver = best_isa()->name;
  out_info->data_types = KNOWN_TYPES;
  out_info->memory_size = machine_memory_size();
  return PML_OK;
}

static pml_status parse_threads(const pml_host *host, const char *value, cpu_device *device) {
  char *end;
  long count = strtol(value, &end, 10);
  if (end == value || *end || count < 0 || count > MOST_THREADS)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "cpu option threads is \"%s\", but must be a number from 1 to %d, or 0 for "
                      "one per core",
                      value, MOST_THREADS);
  device->thread_count = (uint32_t)count;
  return PML_OK;
}

static pml_status parse_isa(const pml_host *host, const char *value, cpu_device *device) {
  for (const cpu_isa *isa = isas; isa < isas + COUNT_OF(isas); isa++) {
    if (strcmp(value, isa->name) != 0) continue;
    if (!is_available(isa))
      return host->fail(PML_ERROR_UNSUPPORTED, "cpu option isa is %s, which this processor lacks",
                        value);
    if ((isa->features & CPU_AMX) && !cpu_has(&(cpu_compiler){.features = isa->features}, CPU_AMX))
      return host->fail(PML_ERROR_UNSUPPORTED,
                        "cpu option isa is amx, which the system does not allow this process");
    device->isa = isa;
    return PML_OK;
  }
  return host->fail(PML_ERROR_INVALID_ARGUMENT,
                    "cpu option isa is \"%s\", but must be amx, avx512_bf16, avx512_vnni, avx512, "
                    "avx2_vnni, avx2, arm_dot, baseline or amx_emulated",
                    value);
}

static pml_status apply_option(const pml_host *host, const pml_option *option, cpu_device *device) {
  if (strcmp(option->key, "threads") == 0) return parse_threads(host, option->value, device);
  if (strcmp(option->key, "isa") == 0) return parse_isa(host, option->value, device);
  if (!option->provider) return PML_OK;
  return host->fail(PML_ERROR_INVALID_ARGUMENT,
                    "cpu has no option \"%s\"; its options are threads and isa", option->key);
}

pml_status cpu_open_device(const pml_context *context, const pml_open_info *info,
                           pml_device_info *out_info, void **out_device) {
  const pml_host *host = context->host;
  if (info->native_device)
    return host->fail(PML_ERROR_UNSUPPORTED, "cpu cannot open a native device");
  cpu_device settings = {.isa = best_isa(),
                         .level1_size = machine_cache_size(1),
                         .level2_size = machine_cache_size(2)};
  for (uint32_t i = 0; i < info->option_count; i++)
    TRY(apply_option(host, &info->options[i], &settings));
  if (!settings.thread_count) settings.thread_count = machine_usable_cores();
  if (!settings.level1_size) settings.level1_size = USUAL_LEVEL1_SIZE;
  if (!settings.level2_size) settings.level2_size = USUAL_LEVEL2_SIZE;

  cpu_device *device = MEMORY_NEW(host->allocator, cpu_device, 1);
  if (device) settings.pool = cpu_pool_create(host->allocator, settings.thread_count);
  if (!settings.pool) {
    memory_free(host->allocator, device);
    return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for the cpu device");
  }
  *device = settings;
  pthread_mutex_init(&device->shared_weights_mutex, NULL);
  host->log(host, PML_LOG_INFO, "using %s kernels on %u threads", device->isa->name,
            device->thread_count);
  out_info->driver = device->isa->name;
  *out_device = device;
  return PML_OK;
}

void cpu_close_device(const pml_context *context) {
  cpu_device *device = context->device;
  cpu_pool_release(device->pool);
  pthread_mutex_destroy(&device->shared_weights_mutex);
  memory_free(context->host->allocator, device);
}

/* Weights that were being packed are not marked as filled, and so are packed again. */
void cpu_after_fork(const pml_context *context) {
  cpu_device *device = context->device;
  cpu_pool_after_fork(device->pool);
  pthread_mutex_init(&device->shared_weights_mutex, NULL);
}
