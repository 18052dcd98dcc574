target_sources(portml PRIVATE
  copy.c custom.c operator.c print.c slots.c table.c tensor.c validate.c
  rules.c rules_element_wise.c rules_indexing.c rules_matrix.c rules_multihead.c rules_movement.c rules_reduction.c
  rules_quantized.c rules_spatial.c)
