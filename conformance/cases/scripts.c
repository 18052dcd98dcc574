#include "conformance/cases/scripts.h"

enum { PLAIN_BUDGET = 200, CHAIN_BUDGET = 2000, CHAIN_LENGTH = 3 };

uint32_t one_for_each_claim(const pml_operator_schema *schema) {
  (void)schema;
  return 1;
}

static draft fresh_draft(bench *b, const draft *model, pml_data_type type, uint32_t attempt) {
  draft d = {&b->pool,      NEW(&b->pool, test_case, 1),
             model->claims, {(uint64_t)attempt << 32 | model->variant},
             attempt,       type,
             PLAIN_BUDGET,  .plain = true};
  *d.test = (test_case){.in_place = PML_NONE, .runs = 1};
  return d;
}

/* Constants make a graph of it. */
static void set_weights(test_case *test, value_kind kind) {
  for (test_value *value = test->values.items; value < test->values.items + test->values.count;
       value++) {
    if (value->kind != VALUE_OWNED) continue;
    value->kind = kind;
    test->lone &= !value_is_constant(value);
  }
}

static execution *try_claim(bench *b, const draft *model, pml_operator_type type,
                            pml_data_type data_type, value_kind weights) {
  for (uint32_t attempt = 0; attempt < FITTING_ATTEMPTS; attempt++) {
    draft d = fresh_draft(b, model, data_type, attempt);
    d.owns_weights = weights != VALUE_VARIABLE;
    add_random_node(&d, type);
    finish_case(&d);
    set_weights(d.test, weights);
    execution *e = execution_start(b, d.test);
    if (execution_check_support(e) != PML_ERROR_UNSUPPORTED) return e;
  }
  return NULL;
}

pml_status start_node(bench *b, const draft *d, value_kind weights, execution **out_execution) {
  static const pml_operator_type preferred[] = {PML_OPERATOR_GEMM, PML_OPERATOR_CONVOLUTION,
                                                PML_OPERATOR_ELEMENT_WISE_ADD};
  *out_execution = d->subject ? try_claim(b, d, d->subject, d->type, weights) : NULL;
  for (uint32_t i = 0; !d->subject && i < COUNT_OF(preferred) + OPERATOR_COUNT; i++) {
    pml_operator_type type =
        i < COUNT_OF(preferred) ? preferred[i] : known_operators[i - COUNT_OF(preferred)];
    FOR_EACH_DATA_TYPE (data_type) {
      if (!claims_hold(d->claims, type, data_type)) continue;
      *out_execution = try_claim(b, d, type, data_type, weights);
      if (*out_execution && (*out_execution)->test.nodes.items->input_count) return PML_OK;
      *out_execution = NULL;
    }
  }
  return *out_execution ? PML_OK : pml_fail(PML_ERROR_UNSUPPORTED, "it takes no plain operator");
}

pml_status start_chain(bench *b, const draft *d, execution **out_execution) {
  TRY(start_node(b, d, VALUE_VARIABLE, out_execution));
  const pml_operator_desc *single = (*out_execution)->test.nodes.items->desc;
  draft chain = fresh_draft(b, d, pml_operator_desc_data_type(single), 0);
  chain.fit = &(fitting){b->device, b->flags};
  chain.subject = single->type;
  chain.budget = CHAIN_BUDGET;
  add_chain(&chain, d->subject ? CHAIN_LENGTH : CHAIN_LENGTH - 1); /* each is a kernel to compile */
  finish_case(&chain);
  if (chain.test->nodes.count) *out_execution = execution_start(b, chain.test);
  return PML_OK;
}

pml_status compiled(bench *b, const draft *d, execution **out_execution) {
  TRY(start_node(b, d, VALUE_OWNED, out_execution));
  return execution_compile(*out_execution);
}

pml_status initialized(bench *b, const draft *d, execution **out_execution) {
  TRY(compiled(b, d, out_execution));
  return execution_initialize(*out_execution);
}

pml_status make_ready(execution *e, pml_command_list **out_list) {
  TRY(execution_compile(e));
  TRY(execution_initialize(e));
  return execution_record(e, out_list);
}

pml_status borrow(bench *b, const execution *lender, execution **out_execution,
                  pml_command_list **out_list) {
  execution *e = *out_execution = execution_start(b, &lender->test);
  TRY(execution_compile(e));
  e->compiled = lender->compiled;
  e->persistent = lender->persistent;
  TRY(execution_record(e, out_list));
  e->persistent = NULL; /* only the lender checks its guards */
  return PML_OK;
}

pml_status still_works(execution *e) {
  pml_command_list *list;
  MUST(pml_device_get_removed_reason, e->bench->device);
  TRY(execution_record(e, &list));
  return execution_repeat(e, list, 0);
}

pml_status bound_table(execution *e, pml_binding_table **out_table) {
  TRY(bench_table(e->bench, e->compiled, out_table));
  return execution_bind(e, *out_table);
}

pml_status expect(const char *what, pml_status expected, pml_status status) {
  if (status == expected) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%s gave \"%s\" instead of \"%s\"", what,
                  pml_status_name(status), pml_status_name(expected));
}
