/* Finds the steps that a product of a few rows can do as well (thin.h).
 *
 * The product and those steps are the members of a fusion, which runs at the place of the last. So
 * a step between them may neither touch what an earlier member writes, nor write what one reads. */
#include "providers/common/optimize/dataflow.h"
#include "providers/gpu/dense/attention.h"
#include "providers/gpu/dense/blocks.h"
#include "providers/gpu/dense/gemm_operands.h"
#include "providers/gpu/dense/thin.h"
#include "providers/gpu/primitives/primitives.h"

enum {
  MOST_MEMBERS = 2 + 2 * THIN_MOST_TAILS,
  MOST_DISTANCE = 32,         /* between members, which keeps the search linear */
  MOST_DEPTH_PER_COLUMN = 16, /* deeper products need several groups to share their depth */
  LEAST_LONE_WEIGHTS = 1 << 18,
  MOST_MERGED_ELEMENTS = 1 << 14 /* every group reads all of an attention's splits */
};

typedef struct fusion {
  gpu_compiler *compiler;
  dataflow *flow;
  thin_product thin;
  uint32_t member_count, positions[MOST_MEMBERS];
  uint32_t unfused_reads; /* of the product's output */
} fusion;

static bool is_float(pml_data_type type) {
  return data_type_is_16_bit_float(type) || type == PML_FLOAT32;
}

static bool has_fixed_weights(const ir_program *program, const ir_step *step) {
  for (uint32_t i = 1; i < step->input_count; i++)
    if (ir_view_present(&step->inputs[i]) && !ir_is_weight(program, &step->inputs[i])) return false;
  return is_blockwise(step) ? blocks_are_whole_units(step)
                            : step->inputs[1].type == step->inputs->type;
}

static bool is_thin(const gpu_compiler *compiler, const ir_step *step) {
  if (!step || step->kind != IR_MATMUL || step->kernel) return false;
  const ir_view *left = step->inputs;
  return left->rank == 3 && left->sizes[0] == 1 && left->sizes[1] <= THIN_MOST_ROWS &&
         is_float(left->type) &&
         left->sizes[2] <= MOST_DEPTH_PER_COLUMN * (uint64_t)step->outputs->sizes[2] &&
         !ir_is_weight(compiler->program, left) && has_fixed_weights(compiler->program, step) &&
         gpu_step_fits(compiler->device, step);
}

/* Whether one step writes a buffer that the other names, apart from `spared`. */
static bool writes_into(const ir_step *writer, const ir_step *other, uint32_t spared) {
  for (const ir_view *out = writer->outputs; out < writer->outputs + writer->output_count; out++)
    for (uint32_t i = 0; i < ir_step_view_count(other) && ir_view_present(out); i++)
      if (ir_view_present(ir_step_view(other, i)) && out->buffer != spared &&
          ir_step_view(other, i)->buffer == out->buffer)
        return true;
  return false;
}

static bool conflict(const ir_step *earlier, const ir_step *later, uint32_t spared) {
  if (!later) return false;
  /* An earlier fusion touches more than its views show. */
  return (later->kind == IR_MATMUL && later->kernel) || writes_into(earlier, later, spared) ||
         writes_into(later, earlier, PML_NONE);
}

/* Whether the step must follow a member, for any reason but that it reads the buffer `spared`. */
static bool follows_members(const fusion *f, const ir_step *step, uint32_t spared) {
  for (uint32_t i = 0; i < f->member_count; i++)
    if (conflict(f->flow->steps.items[f->positions[i]], step, spared)) return true;
  return false;
}

/* Makes the step at `position` a member, if the device can run the product that results. */
static bool admit(fusion *f, const thin_product *grown, uint32_t position) {
  if (!gpu_step_fits(f->compiler->device, f->flow->steps.items[position]) ||
      !thin_product_fits(f->compiler, grown))
    return false;
  f->thin = *grown;
  f->positions[f->member_count++] = position;
  return true;
}

/* Copies an expression into the program. An operand with a role other than PML_NONE becomes that
 * result, and the expression's own result becomes the high one. */
static bool keep_with_roles(ir_program *program, const ir_expression *expression,
                            const uint32_t *roles, ir_expression *out) {
  gpu_partial_expression rest;
  gpu_replace_operands(expression, roles, &rest);
  for (uint32_t i = 0; i < expression->instruction_count; i++)
    if (expression->instructions[i].opcode == IR_RESULT) rest.instructions[i].operand = THIN_HIGH;
  *out = rest.expression;
  return ir_keep_expression(program, out);
}

/* A product of the same left operand, whose epilogue reads this one's result. */
static bool take_twin(fusion *f, uint32_t position) {
  const ir_step *twin = f->flow->steps.items[position], *step = f->thin.step;
  if (f->thin.tail_count || !is_thin(f->compiler, twin) || !is_float(twin->outputs->type) ||
      !ir_view_equal(twin->inputs, step->inputs) || is_blockwise(twin) != is_blockwise(step) ||
      (is_blockwise(step) && !blocks_are_alike(f->compiler, twin, step)))
    return false;
  uint32_t roles[IR_MAX_OPERANDS], reads = 0;
  for (uint32_t i = 0; i < twin->expression.operand_count; i++) {
    const ir_view *operand = &twin->expression.operands[i];
    roles[i] = operand->buffer == step->outputs->buffer ? THIN_OWN : PML_NONE;
    if (roles[i] == THIN_OWN && !ir_view_equal(operand, step->outputs)) return false;
    reads += roles[i] == THIN_OWN;
  }
  thin_product grown = f->thin;
  grown.twin = twin;
  grown.gap = step->outputs->sizes[2];
  thin_tail *tail = &grown.tails[grown.tail_count++];
  *tail = (thin_tail){2, .target = *twin->outputs};
  if (!reads || grown.gap % 8 ||
      !keep_with_roles(f->flow->program, &twin->expression, roles, &tail->expression) ||
      !admit(f, &grown, position))
    return false;
  f->unfused_reads -= reads;
  return true;
}

/* Given all that a map reads of a buffer, the view that pairs each of the map's elements with its
 * own column, and the gap to the other column of its pair. */
static ir_view own_columns(const ir_expression *body, uint32_t buffer, uint32_t *out_gap) {
  ir_view own = {0};
  int64_t highest = 0;
  for (const ir_view *view = body->operands; view < body->operands + body->operand_count; view++) {
    if (view->buffer != buffer) continue;
    if (!ir_view_present(&own) || view->offset < own.offset) own = *view;
    highest = MAX(highest, view->offset);
  }
  *out_gap = (uint32_t)(highest - own.offset);
  for (uint32_t axis = 0; axis < own.rank; axis++)
    if (own.sizes[axis] == 2 && !own.strides[axis]) own.strides[axis] = *out_gap;
  return own;
}

/* THIN_OWN, THIN_LOW or THIN_HIGH, or PML_NONE for a view that reads any other columns. */
static uint32_t role_of(const ir_view *view, const ir_view *own, uint32_t gap, uint64_t count) {
  if (ir_view_equal(view, own)) return THIN_OWN;
  ir_view low = *own;
  bool has_both = false;
  for (uint32_t axis = 0; axis < own->rank; axis++) {
    if (own->sizes[axis] != 2 || own->strides[axis] != gap) continue;
    low.strides[axis] = 0;
    has_both = true;
  }
  if (!gap || own->offset % (2 * (int64_t)gap) || (!has_both && count > gap)) return PML_NONE;
  if (ir_view_equal(view, &low)) return THIN_LOW;
  low.offset += gap;
  return ir_view_equal(view, &low) ? THIN_HIGH : PML_NONE;
}

/* Whether the view, whose strides fall, is a run of columns from every row of the product. */
static bool place_tail(const ir_view *own, const ir_view *product, thin_tail *tail) {
  uint32_t rows = product->sizes[1], columns = product->sizes[2];
  uint64_t count = ir_view_element_count(own) / rows, covered = 1;
  for (tail->row_rank = 0; covered < rows && tail->row_rank < own->rank;)
    covered *= own->sizes[tail->row_rank++];
  ir_view run = ir_view_slice(product, 2, (uint32_t)own->offset, (uint32_t)count), same;
  tail->first_column = (uint32_t)own->offset;
  return covered == rows && own->offset + count <= columns &&
         ir_view_reshape(&run, own->rank, own->sizes, &same) && ir_view_equal(&same, own);
}

/* Adds a tail for a map, whose axes it sorts. Returns how many of its reads that saves, or 0. */
static uint32_t add_tail(ir_program *program, ir_step *map, thin_product *thin) {
  const ir_view *product = thin->step->outputs;
  ir_expression *body = &map->expression;
  uint32_t gap, roles[IR_MAX_OPERANDS], reads = 0;
  ir_view own = own_columns(body, product->buffer, &gap), *views[IR_MAX_OPERANDS + 2] = {&own};
  if (thin->tail_count == THIN_MOST_TAILS || thin->twin || !is_float(map->outputs->type) ||
      own.type != product->type ||
      (gap && ((thin->gap && thin->gap != gap) || product->sizes[2] % (2 * (uint64_t)gap))))
    return 0;
  for (uint32_t i = 0; i < ir_step_view_count(map); i++) views[i + 1] = ir_step_view(map, i);
  ir_views_sort_axes(views, ir_step_view_count(map) + 1, 0, own.rank);

  thin_tail *tail = &thin->tails[thin->tail_count++];
  *tail = (thin_tail){.target = *map->outputs};
  if (!place_tail(&own, product, tail)) return 0;
  for (uint32_t i = 0; i < body->operand_count; i++) {
    roles[i] = PML_NONE;
    if (body->operands[i].buffer != product->buffer) continue;
    roles[i] =
        role_of(&body->operands[i], &own, gap, ir_view_element_count(&own) / product->sizes[1]);
    if (roles[i] == PML_NONE) return 0;
    reads++;
  }
  if (gap) thin->gap = gap;
  return keep_with_roles(program, body, roles, &tail->expression) ? reads : 0;
}

static bool take_map(fusion *f, uint32_t position) {
  ir_step *map = ir_keep_step(f->flow->program, f->flow->steps.items[position]);
  thin_product grown = f->thin;
  uint32_t reads = map ? add_tail(f->flow->program, map, &grown) : 0;
  if (!reads || !admit(f, &grown, position)) return false;
  f->unfused_reads -= reads;
  return true;
}

/* Sends a tail's elements where a scatter of them would. Without stores of halfwords, two that go
 * to one place could mix their bits. */
static bool scatter_tail(const gpu_device *device, const ir_step *scatter, thin_tail *tail) {
  const ir_view *updates = scatter->inputs, *indices = &scatter->inputs[1], source = tail->target;
  ir_view distinct = ir_view_without_repeats(indices);
  tail->indexing = scatter->indexing;
  return scatter->indexing.component_count == 1 && !ir_view_present(&tail->indices) &&
         (source.type == PML_FLOAT32 || gpu_has(device, GPU_SMALL_ACCESS) ||
          ir_view_element_count(&distinct) == 1) &&
         ir_view_element_count(updates) == ir_view_element_count(&source) &&
         ir_view_translate(&source, updates, scatter->outputs, &tail->target) &&
         ir_view_translate(&source, updates, indices, &tail->indices);
}

static bool take_scatter(fusion *f, uint32_t position) {
  const ir_step *scatter = f->flow->steps.items[position];
  ir_view updates = scatter->inputs[0], source = updates;
  thin_product grown = f->thin;
  thin_tail *tail = grown.tails;
  bool is_direct = updates.buffer == grown.step->outputs->buffer;
  if (is_direct) {
    ir_instruction load = {IR_LOAD, PML_FLOAT32};
    ir_step copy = {IR_MAP, 0, 1, NULL, &updates, {1, 1, &load, &source}};
    tail += grown.tail_count;
    if (!add_tail(f->flow->program, &copy, &grown)) return false;
  } else {
    while (tail < grown.tails + grown.tail_count && tail->target.buffer != updates.buffer) tail++;
    if (tail == grown.tails + grown.tail_count || !dataflow_producer(f->flow, &updates) ||
        !dataflow_is_sole_reader(f->flow, scatter, &updates))
      return false;
  }
  if (scatter->inputs[1].buffer == updates.buffer ||
      !scatter_tail(f->compiler->device, scatter, tail) || !admit(f, &grown, position))
    return false;
  f->unfused_reads -= is_direct;
  return true;
}

static bool take_reader(fusion *f, uint32_t position) {
  const ir_step *step = f->flow->steps.items[position];
  if (step->kind == IR_SCATTER)
    return !follows_members(f, step, step->inputs->buffer) && take_scatter(f, position);
  if (follows_members(f, step, f->thin.step->outputs->buffer)) return false;
  return step->kind == IR_MAP ? take_map(f, position) : take_twin(f, position);
}

static void take_tails(fusion *f) {
  const dataflow *flow = f->flow;
  const ir_view *output = f->thin.step->outputs;
  if (!is_float(output->type) || !ir_view_is_dense(output) || output->offset ||
      dataflow_producer(flow, output) != f->thin.step ||
      !ir_is_intermediate(flow->program, output->buffer))
    return;
  f->unfused_reads = flow->uses[output->buffer].read_count;
  for (uint32_t position = f->positions[0] + 1;
       position < MIN(flow->steps.count, f->positions[f->member_count - 1] + MOST_DISTANCE);
       position++)
    if (follows_members(f, flow->steps.items[position], PML_NONE) && !take_reader(f, position))
      break;
  f->thin.stores = f->unfused_reads != 0;
}

/* The left operand's only writer, if the fusion is its only reader. */
static ir_step *private_source(const fusion *f) {
  const ir_view *left = f->thin.step->inputs;
  ir_step *source = dataflow_producer(f->flow, left);
  bool is_private = source && ir_is_intermediate(f->flow->program, left->buffer) &&
                    f->flow->uses[left->buffer].read_count == (f->thin.twin ? 2 : 1);
  return is_private ? source : NULL;
}

static void take_norm(fusion *f, const ir_step *norm) {
  const ir_view *left = f->thin.step->inputs, *output = norm->outputs;
  uint32_t depth = left->sizes[2], position = f->flow->uses[left->buffer].writer;
  uint32_t last = f->positions[f->member_count - 1];
  ir_normalization_function function = norm->normalization.function;
  if ((function != IR_ROOT_MEAN_SQUARE && function != IR_STANDARDIZE) ||
      norm->normalization.row_rank != 1 || output->sizes[output->rank - 1] != depth ||
      !is_float(norm->inputs->type) || !ir_view_is_dense(output) || left->strides[2] != 1 ||
      (left->offset - output->offset) % depth || f->positions[0] - position > MOST_DISTANCE ||
      (left->sizes[1] > 1 && left->strides[1] % depth))
    return;
  for (uint32_t later = position + 1; later <= last; later++)
    if (conflict(norm, f->flow->steps.items[later], left->buffer)) return;
  thin_product grown = f->thin;
  ir_step *moved = ir_keep_step(f->flow->program, norm);
  if (!moved) return;
  for (uint32_t i = 0; i < ir_step_read_count(norm); i++)
    if (!ir_view_translate(left, output, ir_step_read(norm, i), ir_step_read(moved, i))) return;
  grown.norm = moved;
  admit(f, &grown, position);
}

/* The attention stays where it is, and leaves its splits for the product to merge. */
static void take_splits(fusion *f, ir_step *attention) {
  const ir_view *left = f->thin.step->inputs;
  ir_view rows = ir_view_permute(attention->outputs, 4, (const uint32_t[]){0, 2, 1, 3});
  thin_product grown = f->thin;
  grown.attention = attention;
  grown.splits = attention_splits_of(f->compiler, attention);
  if (!ir_view_present(&grown.splits) || grown.splits.sizes[0] != left->sizes[1] ||
      ir_view_element_count(&grown.splits) > MOST_MERGED_ELEMENTS ||
      !ir_view_reshape(&rows, 3, left->sizes, &rows) || !ir_view_equal(&rows, left) ||
      !gpu_step_fits(f->compiler->device, attention) || !thin_product_fits(f->compiler, &grown))
    return;
  ir_program *program = f->flow->program;
  grown.splits = ir_new_tensor_like(program, &grown.splits, grown.splits.type, NULL);
  attention->kernel = arena_copy(&program->arena, &grown.splits, 1, sizeof grown.splits);
  f->thin = grown;
}

/* Without neighbours, small weights and those that make no panels are left to the tuned kernels. */
static bool is_worthwhile(const fusion *f) {
  const ir_view *right = &f->thin.step->inputs[1];
  return f->member_count > 1 || f->thin.attention || is_blockwise(f->thin.step) ||
         (ir_view_element_count(right) >= LEAST_LONE_WEIGHTS &&
          right->sizes[2] % GEMM_PANEL_COLUMNS == 0);
}

static void fuse_at(gpu_compiler *compiler, dataflow *flow, uint32_t position) {
  ir_program *program = flow->program;
  ir_step *step = flow->steps.items[position];
  fusion f = {compiler, flow, {step, .stores = true}, 1, {position}};
  if (!thin_product_fits(compiler, &f.thin)) return;
  take_tails(&f);
  uint32_t last = f.positions[f.member_count - 1];
  ir_step *source = private_source(&f);
  if (source && ir_is_strict(source->origin)) source = NULL;
  if (source && source->kind == IR_NORMALIZE) take_norm(&f, source);
  if (source && source->kind == IR_ATTENTION) take_splits(&f, source);
  if (!is_worthwhile(&f)) return;

  step->kernel = arena_copy(&program->arena, &f.thin, 1, sizeof f.thin);
  for (uint32_t i = 0; i < f.member_count; i++) {
    const ir_step *member = flow->steps.items[f.positions[i]];
    step->origin = ir_origin_union(program, step->origin, member->origin);
    flow->steps.items[f.positions[i]] = NULL;
  }
  flow->steps.items[last] = step;
}

void gpu_fuse_thin_products(gpu_compiler *compiler) {
  if (dense_has_forced_kernel(compiler->device)) return;
  dataflow flow;
  if (dataflow_begin(compiler->program, &flow))
    for (uint32_t position = 0; position < flow.steps.count; position++)
      if (is_thin(compiler, flow.steps.items[position])) fuse_at(compiler, &flow, position);
  dataflow_end(&flow);
}
