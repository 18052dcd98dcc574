/* A node that the host runs between two segments, since no graph of fixed sizes can hold it. */
#ifndef ONNX_MAPPING_HOST_WORK_H
#define ONNX_MAPPING_HOST_WORK_H

#include "frontends/onnx/description.h"

typedef enum host_task {
  HOST_NOTHING,
  HOST_IF,
  HOST_LOOP,
  HOST_SCAN,
  HOST_CALL,
  HOST_NONZERO,
  HOST_COMPRESS,
  HOST_UNIQUE,
  HOST_SUPPRESSION,
  HOST_REGION_MAXIMA,
  HOST_SCATTER_ELEMENTS,
  HOST_SCATTER_ND,
  HOST_SEQUENCE_CONSTRUCT,
  HOST_SEQUENCE_LENGTH,
  HOST_SEQUENCE_AT,
  HOST_SEQUENCE_INSERT,
  HOST_SEQUENCE_ERASE,
  HOST_SEQUENCE_SPLIT,
  HOST_SEQUENCE_JOIN,
  HOST_SEQUENCE_MAP
} host_task;

typedef enum scatter_reduction {
  SCATTER_REPLACE,
  SCATTER_ADD,
  SCATTER_MULTIPLY,
  SCATTER_MAX,
  SCATTER_MIN,
  SCATTER_MEAN
} scatter_reduction;

typedef enum scan_list {
  SCAN_INPUT_AXES,
  SCAN_INPUT_DIRECTIONS,
  SCAN_OUTPUT_AXES,
  SCAN_OUTPUT_DIRECTIONS,
  SCAN_LIST_COUNT
} scan_list;

/* The node's attributes, once its rule has checked them. Absent ones are null. */
typedef struct host_work {
  host_task task;
  const onnx_graph *bodies[2]; /* for a true condition, and a false one */
  uint32_t scanned_count;
  const onnx_attribute *scan_lists[SCAN_LIST_COUNT];
  const onnx_attribute *axis;
  int64_t mode;     /* its one other attribute, such as `sorted` or a scatter_reduction */
  uint32_t bins[2]; /* of a region, down and across */
  float spatial_scale;
} host_work;

static inline int64_t scan_setting(const host_work *work, scan_list which, uint32_t index) {
  const onnx_attribute *list = work->scan_lists[which];
  return list && index < list->count ? list->integers[index] : 0;
}

#endif
