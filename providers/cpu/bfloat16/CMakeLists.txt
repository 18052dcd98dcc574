target_sources(portml_cpu PRIVATE choice.c narrowing.c)
cpu_add_feature_sources(FEATURES bf16 amx SOURCES convolution.c gemm.c packing.c product.c)
