set(sources attention.c convolution.c depthwise.c finish.c gemm.c layout.c matmul.c matvec.c
  packing.c panel.c patches.c recurrent.c select.c)
cpu_add_isa_sources(NAME dense_float32 SOURCES ${sources})
cpu_add_isa_sources(NAME dense_float64 SOURCES ${sources} DEFINITIONS DENSE_FLOAT64)
