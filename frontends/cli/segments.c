#include "frontends/cli/segments.h"

static void *kept(cli *run, void *object) {
  if (!object) return NULL;
  pml_retain(object);
  return cli_keep(run, object) == PML_OK ? object : NULL;
}

uint32_t segment_list_add(segment_list *list, const pml_onnx_segment_info *info) {
  arena *pool = &list->run->pool;
  uint32_t place = lookup_find(&list->places, &info->serial, sizeof info->serial);
  if (place == PML_NONE) {
    place = list->seen.count;
    segment added = {kept(list->run, info->graph), kept(list->run, info->compiled),
                     arena_copy_string(pool, info->axes)};
    if (ARENA_PUSH(pool, &list->seen, added))
      lookup_set(&list->places, pool, &info->serial, sizeof info->serial, place);
  }
  if (pool->failed) return PML_NONE;
  list->seen.items[place].calls++;
  return place;
}

void segment_list_observe(void *list, const pml_onnx_segment_info *info) {
  segment_list_add(list, info);
}
