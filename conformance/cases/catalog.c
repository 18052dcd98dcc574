#include "conformance/cases/catalog.h"

#include <string.h>

#include "base/hash.h"
#include "conformance/cases/scenario.h"
#include "conformance/runner/process.h"

static const scenario *const suites[SUITE_COUNT] = {[SUITE_KERNELS] = kernel_scenarios,
                                                    [SUITE_PATTERNS] = pattern_scenarios,
                                                    [SUITE_GRAPHS] = graph_scenarios,
                                                    [SUITE_FAULTS] = fault_scenarios,
                                                    [SUITE_LARGE] = large_scenarios,
                                                    [SUITE_CONTRACTS] = contract_scenarios,
                                                    [SUITE_ALIASES] = alias_scenarios,
                                                    [SUITE_SPLITS] = split_scenarios,
                                                    [SUITE_QUANTIZED] = quantized_scenarios,
                                                    [SUITE_SIZES] = size_scenarios,
                                                    [SUITE_STATE_CONTRACTS] = state_contracts,
                                                    [SUITE_QUEUE_CONTRACTS] = queue_contracts,
                                                    [SUITE_PROCESS_CONTRACTS] = process_contracts};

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
  return SHARED_CASES / MAX(claims_count(offered), 1);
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

/* With many claims, the full level tries each operator in one type, and the products in all. */
static bool is_typical(const claims *offered, uint32_t index, pml_data_type type) {
  pml_operator_family family = pml_operator_schema_of(known_operators[index])->family;
  return type == (pml_data_type)__builtin_ctzll(offered->operators[index]) ||
         family == PML_FAMILY_GEMM || family == PML_FAMILY_CONVOLUTION;
}

static void add_claim_cases(arena *pool, case_ids *list, const claims *offered, case_id id,
                            bool full) {
  const scenario *s = scenario_of(id);
  uint32_t share = quick_share(offered), picks = MIN(s->quick_claims, share);
  case_ids suitable = {0};
  for (id.claim = 1; id.claim <= OPERATOR_COUNT; id.claim++) {
    id.variant = s->claim_variants(pml_operator_schema_of(known_operators[id.claim - 1]));
    FOR_EACH_DATA_TYPE (type) {
      id.type = type;
      if (id.variant && data_type_in(type, offered->operators[id.claim - 1]))
        PUSH(pool, &suitable, id);
    }
  }
  for (uint32_t i = 0; i < suitable.count; i++) {
    id = suitable.items[i];
    bool picked = i * picks % suitable.count < picks; /* evenly spread */
    if (picked || (full && (share >= 4 || is_typical(offered, id.claim - 1, id.type))))
      add_variants(pool, list, id, id.variant);
  }
}

/* Graphs start from a type that some operator takes. */
static pml_data_types types_of(const scenario *s, const claims *offered, case_suite suite) {
  if (suite != SUITE_GRAPHS) return s->types ? s->types & offered->data_types : SINGLE;
  pml_data_types principal = 0;
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) principal |= offered->operators[index];
  return s->types & principal ? s->types & principal : principal;
}

/* The fewer the claims, the more of the quick level goes to groups of nodes. With many, the rarer
 * types get less. */
static uint32_t quick_count(const scenario *s, const claims *offered, case_id id) {
  if (id.type == PML_FLOAT64 && (id.suite == SUITE_KERNELS || id.suite == SUITE_PATTERNS)) return 0;
  uint32_t share = quick_share(offered), count = s->quick;
  if (id.suite == SUITE_GRAPHS)
    count = count / (share || data_type_in(id.type, SINGLE | HALF) ? 1 : 2) + share / 4;
  if (id.suite == SUITE_PATTERNS || id.suite == SUITE_QUANTIZED) count += share / 32;
  return MIN(s->full, count);
}

static bool applies(const scenario *s, const claims *offered) {
  if (s->needs == NEEDS_FORK) return process_start_forks && !offered->has_queue;
  return s->needs != NEEDS_QUEUE || offered->has_queue;
}

static void add_scenarios(arena *pool, case_ids *list, const claims *offered, case_suite suite,
                          bool full) {
  for (uint32_t index = 0; suites[suite][index].name; index++) {
    const scenario *s = &suites[suite][index];
    if (!applies(s, offered)) continue;
    FOR_EACH_DATA_TYPE (type) {
      case_id id = {suite, index, type};
      if (data_type_in(type, types_of(s, offered, suite)))
        add_variants(pool, list, id, full ? s->full : quick_count(s, offered, id));
    }
    if (s->claim_variants) add_claim_cases(pool, list, offered, (case_id){suite, index}, full);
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
  if (s && !s->types && !id.claim) return s->name;
  const char *type = data_type_name(id.type);
  if (id.claim) /* in an order that the name of an operator's own case does not match */
    return FORMAT(pool, "%s/%s/%u/%s", s->name, operator_name(id.claim - 1), id.variant, type);
  return FORMAT(pool, "%s/%s/%s%u", s ? s->name : operator_name(id.subject), type,
                id.suite == SUITE_PLAIN_OPERATORS ? "plain" : "", id.variant);
}

const char *catalog_scenario_name(case_id id) {
  return scenario_of(id) ? scenario_of(id)->name : NULL;
}

bool catalog_needs_own_process(case_id id) {
  return scenario_of(id) && scenario_of(id)->needs == NEEDS_OWN_PROCESS;
}

static uint32_t element_budget(draft *d) {
  if (d->plain) return 200;
  if (d->variant % 16 == 15) return 70000; /* enough for several threads */
  return d->variant % 4 == 3 ? between(d, 1, 60) : between(d, 200, 3000);
}

static draft start_draft(arena *pool, const claims *offered, uint64_t seed, case_id id) {
  const char *name = catalog_name(pool, id);
  draft d = {pool,       NEW(pool, test_case, 1),
             offered,    {hash_64(name, strlen(name)) + seed},
             id.variant, id.type};
  d.subject = id.claim ? known_operators[id.claim - 1] : PML_OPERATOR_INVALID;
  d.plain = id.suite == SUITE_PLAIN_OPERATORS;
  d.specials = !d.plain && (id.variant == 0 || one_in(&d, 2));
  d.odd_sizes = id.suite == SUITE_OPERATORS && id.type == PML_FLOAT32 && id.variant % 8 == 0;
  d.budget = element_budget(&d);
  d.promises_alignment = case_is_of_operator(id) && unusual(&d, 4);
  *d.test = (test_case){.in_place = PML_NONE, .one_buffer = unusual(&d, 3), .runs = 1};
  if (id.suite != SUITE_KERNELS && d.budget < 10000 && one_in(&d, 4)) d.test->runs = 2;
  return d;
}

test_case *catalog_build(arena *pool, const claims *offered, uint32_t seed, case_id id,
                         fitting *fit) {
  const scenario *s = scenario_of(id);
  if (s && s->script) return NULL;
  for (uint32_t attempt = 0;; attempt++) {
    draft d = start_draft(pool, offered, (uint64_t)attempt << 32 | seed, id);
    d.fit = fit;
    narrow_for_attempt(&d, attempt);
    if (s)
      s->build(&d);
    else
      add_random_node(&d, known_operators[id.subject]);
    bool last = attempt + 1 == FITTING_ATTEMPTS; /* it stays whole, to be declined with a reason */
    if (!last && (id.suite == SUITE_PATTERNS || id.suite == SUITE_QUANTIZED))
      cut_declined_nodes(&d);
    finish_case(&d);
    if (last || (d.test->nodes.count && nodes_are_taken(&d, 0))) return d.test;
  }
}

pml_status catalog_run_script(bench *b, const claims *offered, uint32_t seed, case_id id) {
  draft d = start_draft(&b->pool, offered, seed, id);
  return scenario_of(id)->script(b, &d);
}
