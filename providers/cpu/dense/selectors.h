/* The selectors of the dense kernels, for the type being compiled. */
#ifndef CPU_DENSE_SELECTORS_H
#define CPU_DENSE_SELECTORS_H

#include "providers/cpu/dense/layout.h"

#define dense_select_matmul REAL_SYMBOL(dense_select_matmul)
#define dense_select_convolution REAL_SYMBOL(dense_select_convolution)
#define dense_select_attention REAL_SYMBOL(dense_select_attention)
#define dense_select_recurrent REAL_SYMBOL(dense_select_recurrent)
cpu_selector dense_select_matmul, dense_select_convolution, dense_select_attention,
    dense_select_recurrent;

#endif
