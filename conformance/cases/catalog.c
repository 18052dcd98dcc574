#include "conformance/cases/catalog.h"

#include <string.h>

#include "base/hash.h"
#include "conformance/cases/scenario.h"

static const scenario *const suites[SUITE_COUNT] = {
    [SUITE_KERNELS] = kernel_scenarios,     [SUITE_PATTERNS] = pattern_scenarios,
    [SUITE_GRAPHS] = graph_scenarios,       [SUITE_FAULTS] = fault_scenarios,
    [SUITE_LARGE] = large_scenarios,        [SUITE_CONTRACTS] = contract_scenarios,
    [SUITE_ALIASES] = alias_scenarios,      [SUITE_SPLITS] = split_scenarios,
    [SUITE_QUANTIZED] = quantized_scenarios};

static const scenario *scenario_of(case_id id) {
  return case_is_of_operator(id) ? NULL : &suites[id.suite][id.subject];
}

/* How many cases it takes to see each mode of an operator once. */
static uint32_t mode_count(const pml_operator_schema *schema) {
  switch (schema->type) {
    case PML_OPERATOR_REDUCE:
    case PML_OPERATOR_CAST: return 12;
    case PML_OPERATOR_ATTENTION:
    case PML_OPERATOR_CONVOLUTION: return 10;
    case PML_OPERATOR_GEMM: return 6;
    case PML_OPERATOR_PADDING: return 5;
    case PML_OPERATOR_ROI_ALIGN1:
    case PML_OPERATOR_BLOCKWISE_GEMM:
    case PML_OPERATOR_QUANTIZE: return 4;
    case PML_OPERATOR_MULTIHEAD_ATTENTION1:
    case PML_OPERATOR_RESAMPLE3:
    case PML_OPERATOR_DEQUANTIZE:
    case PML_OPERATOR_MATRIX_MULTIPLY_INTEGER:
    case PML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT:
    case PML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY:
    case PML_OPERATOR_CONVOLUTION_INTEGER:
    case PML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION: return 3;
    case PML_OPERATOR_FOLD:
    case PML_OPERATOR_MULTIHEAD_ATTENTION: return 2;
    case PML_OPERATOR_RNN1:
    case PML_OPERATOR_GRU1: return 1;
    default: break;
  }
  if (schema->family == PML_FAMILY_RECURRENT) return 3;
  return schema->family == PML_FAMILY_POOLING || schema->family == PML_FAMILY_NORMALIZATION ? 2 : 1;
}

/* A GPU provider compiles a kernel for nearly every case, so the quick level shares a few hundred
 * among the claims. Each has at least one, and in its usual type one for each mode. */
static uint32_t variant_count(const pml_operator_schema *schema, pml_data_type type,
                              uint32_t share) {
  uint32_t modes = mode_count(schema), all = 8 + 8 * modes;
  pml_data_type usual = schema->data_types & SINGLE ? PML_FLOAT32 : PML_UINT8;
  return MIN(all, MAX(share, type == usual ? modes : 1));
}

static uint32_t quick_share(const claims *offered) {
  enum { SHARED_CASES = 400 };
  uint32_t count = 0;
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    count += (uint32_t)__builtin_popcountll(offered->operators[index]);
  return SHARED_CASES / MAX(count, 1);
}

static void add_variants(arena *pool, case_ids *list, case_id id, uint32_t count) {
  for (id.variant = 0; id.variant < count; id.variant++) PUSH(pool, list, id);
}

static void add_operators(arena *pool, case_ids *list, const claims *offered, bool full) {
  uint32_t share = full ? UINT32_MAX : quick_share(offered);
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    FOR_EACH_DATA_TYPE (type)
      if (data_type_in(type, offered->operators[index]))
        add_variants(pool, list, (case_id){SUITE_OPERATORS, index, type},
                     variant_count(pml_operator_schema_of(known_operators[index]), type, share));
}

static void add_scenarios(arena *pool, case_ids *list, const claims *offered, case_suite suite,
                          bool full) {
  for (uint32_t index = 0; suites[suite][index].name; index++) {
    const scenario *s = &suites[suite][index];
    FOR_EACH_DATA_TYPE (type) {
      if (!data_type_in(type, s->types ? s->types & offered->data_types : SINGLE)) continue;
      bool skimmed = type == PML_FLOAT64 && (suite == SUITE_KERNELS || suite == SUITE_PATTERNS);
      add_variants(pool, list, (case_id){suite, index, type},
                   full      ? s->full
                   : skimmed ? 0
                             : s->quick);
    }
  }
}

case_ids catalog_list(arena *pool, const claims *offered, bool full) {
  case_ids list = {0};
  bool several = offered->adapter_count > 1;
  if (!several) add_operators(pool, &list, offered, full);
  for (case_suite suite = SUITE_KERNELS; suite < SUITE_COUNT; suite++)
    if (several == (suite == SUITE_SPLITS)) add_scenarios(pool, &list, offered, suite, full);
  return list;
}

const char *catalog_name(arena *pool, case_id id) {
  const scenario *s = scenario_of(id);
  if (s && !s->types) return s->name;
  return FORMAT(
      pool, "%s/%s/%s%u", s ? s->name : pml_operator_schema_of(known_operators[id.subject])->name,
      data_type_name(id.type), id.suite == SUITE_PLAIN_OPERATORS ? "plain" : "", id.variant);
}

static uint32_t element_budget(draft *d) {
  if (d->plain) return 200;
  if (d->variant % 16 == 15) return 70000; /* enough for several threads */
  return d->variant % 4 == 3 ? between(d, 1, 60) : between(d, 200, 3000);
}

static draft start_draft(arena *pool, const claims *offered, uint32_t seed, case_id id) {
  const char *name = catalog_name(pool, id);
  draft d = {pool,       NEW(pool, test_case, 1),
             offered,    {hash_64(name, strlen(name)) + seed},
             id.variant, id.type};
  d.plain = id.suite == SUITE_PLAIN_OPERATORS;
  d.specials = !d.plain && (id.variant == 0 || one_in(&d, 2));
  d.odd_sizes = id.suite == SUITE_OPERATORS && id.type == PML_FLOAT32 && id.variant % 8 == 0;
  d.budget = element_budget(&d);
  d.promises_alignment = case_is_of_operator(id) && unusual(&d, 4);
  *d.test = (test_case){.in_place = PML_NONE, .one_buffer = unusual(&d, 3), .runs = 1};
  if (id.suite != SUITE_KERNELS && d.budget < 10000 && one_in(&d, 4)) d.test->runs = 2;
  return d;
}

test_case *catalog_build(arena *pool, const claims *offered, uint32_t seed, case_id id) {
  const scenario *s = scenario_of(id);
  if (s && s->script) return NULL;
  draft d = start_draft(pool, offered, seed, id);
  if (s)
    s->build(&d);
  else
    add_random_node(&d, known_operators[id.subject]);
  finish_case(&d);
  return d.test;
}

pml_status catalog_run(bench *b, const claims *offered, uint32_t seed, case_id id) {
  const test_case *test = catalog_build(&b->pool, offered, seed, id);
  if (test) return execution_run_case(b, test);
  draft d = start_draft(&b->pool, offered, seed, id);
  return scenario_of(id)->script(b, &d);
}
