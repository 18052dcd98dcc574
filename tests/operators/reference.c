/* Prints docs/operators.md from the operator table. */
#include <stdio.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "core/operators/field.h"

static const char introduction[] =
    "# Operators\n\n"
    "<!-- Generated: build/tests/bin/operator_reference > docs/operators.md -->\n\n"
    "An operator's name here is its name in JSON, manifests and messages. In C, the operator with "
    "the\n"
    "same value in `portml/operator_types.h`, `PML_OPERATOR_X`, takes a `pml_x_desc`.\n"
    "[semantics.md](semantics.md) settles the edge cases.\n\n"
    "Fields are in struct order, which is also the order of the binding slots. Tensors are in "
    "bold,\n"
    "`?` marks a field that may be null, and `[]` an array, whose count field is left out. x "
    "stands\n"
    "for the input, after any `scale_bias`. An *in place* operator may write over an input, and a\n"
    "*fusable* one may be a fused activation or a recurrent gate.\n";

static const char matrix_introduction[] =
    "\n## Support matrix\n\n"
    "An operator's data type is that of its first data input, or of its output if it has none. "
    "The\n"
    "CPU provider runs every combination below. `portml providers --operators` prints the same "
    "for\n"
    "each installed provider, and what a provider declines is routed to the next.\n\n";

static const char *const families[] = {[PML_FAMILY_ELEMENT_WISE] = "Element-wise",
                                       [PML_FAMILY_ACTIVATION] = "Activations",
                                       [PML_FAMILY_CONVOLUTION] = "Convolution",
                                       [PML_FAMILY_GEMM] = "Matrix multiplication",
                                       [PML_FAMILY_REDUCTION] = "Reductions and scans",
                                       [PML_FAMILY_POOLING] = "Pooling",
                                       [PML_FAMILY_DATA_MOVEMENT] = "Data movement",
                                       [PML_FAMILY_INDEXING] = "Indexing",
                                       [PML_FAMILY_RESAMPLING] = "Resampling",
                                       [PML_FAMILY_FILL] = "Fills",
                                       [PML_FAMILY_NORMALIZATION] = "Normalization",
                                       [PML_FAMILY_RECURRENT] = "Recurrent networks",
                                       [PML_FAMILY_ATTENTION] = "Attention",
                                       [PML_FAMILY_QUANTIZATION] = "Quantization"};

static const pml_data_type columns[] = {
    PML_BFLOAT16, PML_FLOAT16, PML_FLOAT32, PML_FLOAT64, PML_INT8,   PML_INT16, PML_INT32,
    PML_INT64,    PML_UINT8,   PML_UINT16,  PML_UINT32,  PML_UINT64, PML_INT4,  PML_UINT4};

static void print_field(const pml_field_schema *field) {
  const char *bold = field_is_tensor(field) ? "**" : "";
  printf("%s%s%s%s%s", bold, field->name, bold, field_is_array(field) ? "[]" : "",
         field->flags & PML_FIELD_OPTIONAL ? "?" : "");
  for (size_t value = 0; field->enumerators && field->enumerators[value]; value++)
    printf("%s%s%s", value ? " / " : " (", field->enumerators[value],
           field->enumerators[value + 1] ? "" : ")");
}

static void print_operator(const pml_operator_schema *schema) {
  printf("| %s | %u | %s |", schema->name, schema->type, schema->summary);
  const char *separator = " ";
  FOR_EACH_FIELD (field, schema) {
    if (field->kind == PML_FIELD_COUNT) continue;
    fputs(separator, stdout);
    print_field(field);
    separator = ", ";
  }
  bool in_place = schema->traits & PML_OPERATOR_IN_PLACE,
       fusable = schema->traits & PML_OPERATOR_FUSABLE;
  printf(" | %s%s%s |\n", in_place ? "in place" : "", in_place && fusable ? ", " : "",
         fusable ? "fusable" : "");
}

static void print_family(pml_operator_family family) {
  printf("\n## %s\n\n| Operator | Value | Result | Fields | Traits |\n|---|---|---|---|---|\n",
         families[family]);
  const pml_operator_schema *schema;
  for (uint32_t index = 0; (schema = pml_operator_schema_at(index)); index++)
    if (schema->family == family) print_operator(schema);
}

/* One row for all the operators that take the same types as the one at `first`. */
static void print_matrix_row(uint32_t first) {
  pml_data_types types = pml_operator_schema_at(first)->data_types;
  const pml_operator_schema *schema;
  for (uint32_t index = 0; (schema = pml_operator_schema_at(index)); index++) {
    if (schema->data_types != types) continue;
    if (index < first) return;
    printf("%s%s", index == first ? "| " : ", ", schema->name);
  }
  for (size_t column = 0; column < COUNT_OF(columns); column++)
    printf(" | %s", data_type_in(columns[column], types) ? "yes" : "-");
  puts(" |");
}

int main(void) {
  fputs(introduction, stdout);
  fputs(matrix_introduction, stdout);
  fputs("| Operators", stdout);
  for (size_t column = 0; column < COUNT_OF(columns); column++)
    printf(" | %s", data_type_name(columns[column]));
  fputs(" |\n|---|", stdout);
  for (size_t column = 0; column < COUNT_OF(columns); column++) fputs("---|", stdout);
  putchar('\n');
  for (uint32_t index = 0; pml_operator_schema_at(index); index++) print_matrix_row(index);
  puts("\nReduce takes only floats for average, l2, log_sum and log_sum_exp, and so does linear "
       "resampling.");
  for (pml_operator_family family = 1; family < COUNT_OF(families); family++) print_family(family);
  return 0;
}
