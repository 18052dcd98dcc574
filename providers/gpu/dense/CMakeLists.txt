target_sources(portml_gpu PRIVATE
  attention.c
  convolution.c
  dense.c
  gemm.c
  gemm_choice.c
  gemm_rules.c
  gemm_selection.c
  matmul.c
  tuner.c
  tuning_file.c)
