/* What the hardware computes. These are written to be read, and sum in float64. */
#include <math.h>
#include <stdbool.h>

#include "accelerator.h"

typedef uint32_t position[ACCELERATOR_MAX_RANK];

enum { ALL_AXES = (1 << ACCELERATOR_MAX_RANK) - 1 };

static float *at(const operand *tensor, const position index) {
  float *element = tensor->data;
  for (uint32_t axis = 0; axis < ACCELERATOR_MAX_RANK; axis++)
    element += index[axis] * tensor->strides[axis];
  return element;
}

static double value_or(const operand *tensor, const position index, double absent) {
  return tensor->data ? *at(tensor, index) : absent;
}

/* Steps along a set of axes. After the last place they are all 0 again, and the result is false. */
static bool advance(position index, const operand *tensor, uint32_t axes) {
  for (uint32_t axis = ACCELERATOR_MAX_RANK; axis--;) {
    if (!(axes >> axis & 1)) continue;
    if (++index[axis] < tensor->sizes[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

void accelerator_copy(const operand *from, const operand *to) {
  position index = {0};
  do *at(to, index) = *at(from, index);
  while (advance(index, to, ALL_AXES));
}

const pml_operator_desc *accelerator_fused_activation(const pml_operator_desc *desc) {
  switch (desc->type) {
    case PML_OPERATOR_GEMM: return ((const pml_gemm_desc *)desc->desc)->fused_activation;
    case PML_OPERATOR_CONVOLUTION:
      return ((const pml_convolution_desc *)desc->desc)->fused_activation;
    case PML_OPERATOR_ELEMENT_WISE_ADD1:
      return ((const pml_element_wise_add1_desc *)desc->desc)->fused_activation;
    case PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2:
      return ((const pml_mean_variance_normalization2_desc *)desc->desc)->fused_activation;
    default: return NULL;
  }
}

static float activate(const pml_operator_desc *activation, double x) {
  if (!activation) return (float)x;
  if (activation->type == PML_OPERATOR_ACTIVATION_RELU) return x < 0 ? 0 : (float)x;
  return (float)(0.5 * x * erfc(-x * sqrt(0.5)));
}

static double dot(const float *a, uint64_t a_stride, const float *b, uint64_t b_stride,
                  uint32_t count) {
  double sum = 0;
  for (uint32_t i = 0; i < count; i++) sum += (double)a[i * a_stride] * b[i * b_stride];
  return sum;
}

static double gemm_at(const pml_gemm_desc *gemm, const operand *inputs, const position index) {
  const operand *a = &inputs[0], *b = &inputs[1];
  uint32_t a_depth = gemm->trans_a ? 2 : 3, b_depth = gemm->trans_b ? 3 : 2;
  position row = {index[0], index[1]}, column = {index[0], index[1]};
  row[5 - a_depth] = index[2];
  column[5 - b_depth] = index[3];
  double sum =
      dot(at(a, row), a->strides[a_depth], at(b, column), b->strides[b_depth], a->sizes[a_depth]);
  return gemm->alpha * sum + (gemm->c ? (double)gemm->beta * *at(&inputs[2], index) : 0);
}

typedef struct window {
  const uint32_t *sizes, *strides, *dilations, *start_padding;
} window;

/* Sets the pixel that a tap of an output's window falls on. False if that is padding. */
static bool find_pixel(window frame, const operand *image, const position output, uint32_t tap,
                       position pixel) {
  const uint32_t taps[] = {tap / frame.sizes[1], tap % frame.sizes[1]};
  for (uint32_t axis = 0; axis < 2; axis++) {
    int64_t place = (int64_t)output[2 + axis] * frame.strides[axis] +
                    (int64_t)taps[axis] * frame.dilations[axis] - frame.start_padding[axis];
    if (place < 0 || place >= image->sizes[2 + axis]) return false;
    pixel[2 + axis] = (uint32_t)place;
  }
  return true;
}

static double convolution_at(const pml_convolution_desc *desc, const operand *inputs,
                             const position index) {
  const operand *image = &inputs[0], *filter = &inputs[1];
  const window frame = {filter->sizes + 2, desc->strides, desc->dilations, desc->start_padding};
  uint32_t group = index[1] / (filter->sizes[0] / desc->group_count), depth = filter->sizes[1];
  position pixel = {index[0], group * depth};
  double sum = value_or(&inputs[2], index, 0);
  for (uint32_t tap = 0; tap < frame.sizes[0] * frame.sizes[1]; tap++) {
    const position weight = {index[1], 0, tap / frame.sizes[1], tap % frame.sizes[1]};
    if (find_pixel(frame, image, index, tap, pixel))
      sum +=
          dot(at(image, pixel), image->strides[1], at(filter, weight), filter->strides[1], depth);
  }
  return sum;
}

static double maximum_at(const pml_max_pooling2_desc *desc, const operand *image,
                         const position index) {
  const window frame = {desc->window_size, desc->strides, desc->dilations, desc->start_padding};
  position pixel = {index[0], index[1]};
  float greatest = -INFINITY;
  for (uint32_t tap = 0; tap < frame.sizes[0] * frame.sizes[1] && !isnan(greatest); tap++)
    if (find_pixel(frame, image, index, tap, pixel) && !(*at(image, pixel) <= greatest))
      greatest = *at(image, pixel);
  return greatest;
}

static double average_at(const pml_average_pooling1_desc *desc, const operand *image,
                         const position index) {
  const window frame = {desc->window_size, desc->strides, desc->dilations, desc->start_padding};
  position pixel = {index[0], index[1]};
  double sum = 0, count = 0;
  for (uint32_t tap = 0; tap < frame.sizes[0] * frame.sizes[1]; tap++) {
    bool inside = find_pixel(frame, image, index, tap, pixel);
    sum += inside ? *at(image, pixel) : 0;
    count += inside || desc->include_padding;
  }
  return count ? sum / count : 0;
}

static void normalize(const pml_mean_variance_normalization2_desc *desc, const operand *inputs,
                      const operand *output) {
  uint32_t axes = 0, added = ACCELERATOR_MAX_RANK - desc->input->desc->dimension_count;
  for (uint32_t i = 0; i < desc->axis_count; i++) axes |= 1u << (added + desc->axes[i]);
  position index = {0};
  do {
    double count = 0, sum = 0, squares = 0;
    do sum += *at(inputs, index), count++;
    while (advance(index, output, axes));
    double mean = desc->use_mean ? sum / count : 0;
    do squares += pow(*at(inputs, index) - mean, 2);
    while (advance(index, output, axes));
    double deviation = desc->use_variance ? sqrt(squares / count + desc->epsilon) : 1;
    do {
      double y = (*at(inputs, index) - mean) / deviation * value_or(&inputs[1], index, 1);
      *at(output, index) = activate(desc->fused_activation, y + value_or(&inputs[2], index, 0));
    } while (advance(index, output, axes));
  } while (advance(index, output, ~axes));
}

enum { QUERY, KEY, VALUE, MASK, KEY_LENGTHS, QUERY_OFFSETS };

static int64_t integer_or(const operand *tensor, const position index, int64_t absent) {
  int32_t value;
  return tensor->data ? *(int32_t *)memcpy(&value, at(tensor, index), sizeof value) : absent;
}

static double score_of(const pml_attention_desc *desc, const operand *inputs, const position query,
                       const position key) {
  double product = dot(at(&inputs[QUERY], query), inputs[QUERY].strides[3], at(&inputs[KEY], key),
                       inputs[KEY].strides[3], inputs[KEY].sizes[3]);
  return desc->scale * product +
         value_or(&inputs[MASK], (position){query[0], query[1], query[2], key[2]}, 0);
}

static void attend(const pml_attention_desc *desc, const operand *inputs, const operand *output,
                   const position query) {
  const operand *values = &inputs[VALUE];
  int64_t place = query[2] + integer_or(&inputs[QUERY_OFFSETS], query, 0);
  int64_t first = place - desc->left_window,
          end = integer_or(&inputs[KEY_LENGTHS], query, INT64_MAX);
  if (first < 0) first = 0;
  if (end > values->sizes[2]) end = values->sizes[2];
  if (desc->right_window != PML_NONE && end > place + desc->right_window)
    end = place + desc->right_window + 1;
  position key = {query[0], query[1] / (output->sizes[1] / values->sizes[1])};
  double greatest = -INFINITY, total = 0, sums[ACCELERATOR_MAX_HEAD_WIDTH] = {0};
  for (int64_t seen = first; seen < end; seen++) {
    key[2] = (uint32_t)seen;
    greatest = fmax(greatest, score_of(desc, inputs, query, key));
  }
  for (int64_t seen = first; seen < end; seen++) {
    key[2] = (uint32_t)seen;
    double weight = exp(score_of(desc, inputs, query, key) - greatest);
    total += weight;
    for (uint32_t i = 0; i < output->sizes[3]; i++)
      sums[i] += weight * at(values, key)[i * values->strides[3]];
  }
  for (uint32_t i = 0; i < output->sizes[3]; i++)
    at(output, query)[i * output->strides[3]] =
        desc->zeroes_nan_rows && !(total > 0) ? 0 : (float)(sums[i] / total);
}

static double element_at(const pml_operator_desc *desc, const operand *inputs,
                         const position index) {
  switch (desc->type) {
    case PML_OPERATOR_GEMM: return gemm_at(desc->desc, inputs, index);
    case PML_OPERATOR_CONVOLUTION: return convolution_at(desc->desc, inputs, index);
    case PML_OPERATOR_MAX_POOLING2: return maximum_at(desc->desc, inputs, index);
    case PML_OPERATOR_AVERAGE_POOLING1: return average_at(desc->desc, inputs, index);
    case PML_OPERATOR_ACTIVATION_RELU: return activate(desc, *at(inputs, index));
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY: return *at(inputs, index) * *at(&inputs[1], index);
    default: return *at(inputs, index) + *at(&inputs[1], index);
  }
}

void accelerator_run_node(const pml_operator_desc *desc, const operand *inputs,
                          const operand *output) {
  const pml_operator_desc *activation = accelerator_fused_activation(desc);
  position index = {0};
  if (desc->type == PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2) {
    normalize(desc->desc, inputs, output);
  } else if (desc->type == PML_OPERATOR_ATTENTION) {
    do attend(desc->desc, inputs, output, index);
    while (advance(index, output, ALL_AXES >> 1));
  } else {
    do *at(output, index) = activate(activation, element_at(desc, inputs, index));
    while (advance(index, output, ALL_AXES));
  }
}
