#include "core/object.h"

struct pml_blob {
  object_header header;
  text contents;
};

static void destroy_blob(void *self) {
  text_release(&((pml_blob *)self)->contents);
}

pml_status blob_create(void *parent, text *contents, pml_blob **out_blob) {
  *out_blob = contents->failed ? NULL : OBJECT_NEW(parent, pml_blob, OBJECT_BLOB, destroy_blob);
  if (!*out_blob) {
    text_release(contents);
    return fail_out_of_memory();
  }
  (*out_blob)->contents = *contents;
  *contents = (text){.allocator = contents->allocator};
  return PML_OK;
}

const char *pml_blob_text(const pml_blob *blob) {
  return object_is(blob, OBJECT_BLOB) ? text_string(&blob->contents) : "";
}

size_t pml_blob_size(const pml_blob *blob) {
  return object_is(blob, OBJECT_BLOB) ? blob->contents.size : 0;
}
