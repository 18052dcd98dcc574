/* PortML's descs as oneDNN's primitive descriptors. It builds against oneDNN 2 and 3. */
#ifndef ONEDNN_DESCRIBE_H
#define ONEDNN_DESCRIBE_H

#include <dnnl.h>

#include <portml/provider.h>

typedef dnnl_memory_desc_t layout;
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout_view;
#define VIEW(owned) (owned)
#else
typedef const dnnl_memory_desc_t *layout_view;
#define VIEW(owned) (&(owned))
#endif

/* The input slots of a convolution or a Gemm, and the output. */
enum { SOURCE, WEIGHTS, BIAS, DESTINATION, ARGUMENT_COUNT };

typedef struct description {
  const pml_tensor_desc *tensors[ARGUMENT_COUNT]; /* null where absent */
  layout given[ARGUMENT_COUNT];                   /* as the caller's bytes lie */
  layout any[ARGUMENT_COUNT];                     /* the same sizes, for oneDNN to lay out */
  dnnl_primitive_attr_t attributes;
  dnnl_primitive_desc_t primitive;
#if DNNL_VERSION_MAJOR < 3
  union {
    dnnl_convolution_desc_t convolution_forward;
    dnnl_matmul_desc_t matmul;
    dnnl_pooling_v2_desc_t pooling_forward;
  } operation;
#endif
} description;

/* PML_OK for success; otherwise the nearest status, with a message that names `what`. */
pml_status check(const pml_host *host, dnnl_status_t status, const char *what);

/* The result is to be released whether or not this succeeds. */
pml_status describe(const pml_host *host, dnnl_engine_t engine, const pml_operator_desc *desc,
                    description *out);
void release_description(description *self);

#endif
