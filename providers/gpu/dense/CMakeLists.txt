target_sources(portml_gpu PRIVATE
  attention.c
  attention_matrix.c
  attention_products.c
  attention_split.c
  convolution.c
  convolution_forms.c
  dense.c
  gemm.c
  gemm_choice.c
  gemm_operands.c
  gemm_rules.c
  gemm_selection.c
  matmul.c
  thin_fusion.c
  thin_product.c
  tuner.c
  tuning_file.c)
