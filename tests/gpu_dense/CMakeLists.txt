if(TARGET portml_gpu)
  portml_add_test(gemm_selection SOURCES selection.c LIBRARIES portml_gpu)
  portml_add_test(gemm_tuning SOURCES tuning.c LIBRARIES portml_gpu)
endif()
