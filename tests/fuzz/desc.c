/* Operator descs. One that validates must compile on the CPU provider, and run within bounds. */
#include "tests/fuzz/desc.h"

#include <string.h>

#include "conformance/cases/catalog.h"
#include "conformance/fields.h"
#include "tests/fuzz/fuzz.h"

/* A word that may take any value, or one that may only shrink, as it sizes an array. */
typedef struct place {
  uint32_t *word;
  bool shrinks;
  void **pointer; /* if there is no word: it may become null */
} place;

typedef struct places {
  arena *pool;
  ARENA_LIST(place) list;
  ARENA_LIST(pml_buffer_tensor_desc *) tensors;
} places;

static void add_words(places *all, const void *words, size_t count) {
  for (size_t i = 0; words && i < count; i++)
    PUSH(all->pool, &all->list, (place){(uint32_t *)words + i});
}

static void add_tensor(places *all, const pml_tensor_desc *tensor) {
  pml_buffer_tensor_desc *buffer = (pml_buffer_tensor_desc *)tensor->desc;
  add_words(all, buffer->sizes, buffer->dimension_count);
  add_words(all, buffer->strides, buffer->dimension_count);
  add_words(all, &buffer->data_type, 1);
  add_words(all, &buffer->flags, 1);
  add_words(all, &buffer->guaranteed_base_offset_alignment, 1);
  PUSH(all->pool, &all->list, (place){&buffer->dimension_count, true});
  PUSH(all->pool, &all->tensors, buffer);
}

static void add_fields(places *all, const pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  for (const pml_field_schema *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    void *at = (char *)desc->desc + field->offset;
    bool wide = field->kind == PML_FIELD_SCALAR || field->kind == PML_FIELD_SIZE_2D ||
                field->kind == PML_FIELD_SCALE_BIAS;
    if (field->kind == PML_FIELD_COUNT) {
      PUSH(all->pool, &all->list, (place){at, true});
    } else if (!field_is_pointer(field)) {
      add_words(all, at, 1 + wide);
    } else if (*(void **)at) {
      PUSH(all->pool, &all->list, (place){.pointer = at});
      for (uint32_t i = 0; i < field_length(desc, field); i++) {
        if (field_holds_tensors(field))
          add_tensor(all, *(pml_tensor_desc **)at + i);
        else if (field->kind == PML_FIELD_ACTIVATION || field->kind == PML_FIELD_ACTIVATION_ARRAY)
          add_fields(all, *(pml_operator_desc **)at + i);
        else
          add_words(all, *(uint32_t **)at + i, 1 + wide);
      }
    }
  }
}

static uint32_t edited(uint32_t old, const desc_edit *edit) {
  uint32_t value;
  memcpy(&value, edit->value, sizeof value);
  switch (edit->how % 4) {
    case 0: return value;
    case 1: return old + (uint32_t)(int8_t)edit->value[0];
    case 2: return edit->value[0] % 16;
    default: return (1u << edit->value[0] % 32) - edit->value[1] % 2;
  }
}

/* An edit may also change every word that had the same value, which keeps related sizes in step. */
static void apply(const places *all, const desc_edit *edit) {
  const place *chosen = &all->list.items[edit->place % all->list.count];
  if (chosen->pointer) {
    *chosen->pointer = NULL;
    return;
  }
  uint32_t old = *chosen->word, value = edited(old, edit);
  for (const place *p = all->list.items; p < all->list.items + all->list.count; p++)
    if (p == chosen ||
        (edit->how & 4 && p->word && *p->word == old && p->shrinks == chosen->shrinks))
      *p->word = p->shrinks ? MIN(value, old) : value;
}

static void try_desc(arena *pool, const pml_operator_desc *desc, uint64_t seed) {
  pml_operator *op;
  pml_status validity = pml_operator_desc_validate(desc);
  INSIST(pml_device_create_operator(fuzz_device(), desc, &op) == validity);
  if (!accepted(validity)) return;
  INSIST(pml_device_check_operator_support(fuzz_device(), desc, 0, NULL) == PML_OK);
  test_case test = {0};
  test_node node = node_create(pool, desc);
  for (uint32_t slot = 0; slot < node.input_count + node.output_count; slot++) {
    bool output = slot >= node.input_count;
    if (!(output ? node_output(&node, slot - node.input_count) : node_input(&node, slot))) continue;
    *(output ? &node.outputs[slot - node.input_count] : &node.inputs[slot]) = test.values.count;
    PUSH(pool, &test.values,
         (test_value){output ? VALUE_RESULT : VALUE_VARIABLE, .is_output = output});
  }
  PUSH(pool, &test.nodes, node);
  object_list objects = {0};
  wiring wired;
  pml_graph *graph;
  INSIST(wiring_create(pool, fuzz_device(), &test, NULL, &objects, &wired) == PML_OK);
  INSIST(pml_device_create_graph(fuzz_device(), &wired.graph, &graph) == PML_OK);
  exercise_graph(graph, seed);
  pml_release(graph);
  objects_release(&objects);
  pml_release(op);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static claims offered;
  if (!offered.adapter_count) offered = claims_everything();
  if (size < sizeof(desc_start)) return 0;
  const desc_start *start = (const desc_start *)data;
  case_id id = {SUITE_OPERATORS, start->operator_index % OPERATOR_COUNT,
                start->type % PML_INT64 + 1, start->variant % 15};
  if (!data_type_in(id.type, offered.operators[id.subject])) return 0;
  arena pool = {0};
  const pml_operator_desc *desc =
      catalog_build(&pool, &offered, start->seed, id, NULL)->nodes.items->desc;
  places all = {&pool};
  add_fields(&all, desc);
  for (size_t at = sizeof *start; at + sizeof(desc_edit) <= size; at += sizeof(desc_edit))
    apply(&all, (const desc_edit *)(data + at));
  for (uint32_t i = 0; start->seed % 8 && i < all.tensors.count; i++) {
    pml_buffer_tensor_desc *t = all.tensors.items[i];
    t->total_size_in_bytes =
        pml_buffer_tensor_size(t->data_type, t->dimension_count, t->sizes, t->strides);
  }
  try_desc(&pool, desc, start->seed);
  arena_release(&pool);
  return 0;
}
