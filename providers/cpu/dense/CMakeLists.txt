set(sources attention.c attention_direct.c attention_weights.c cells.c convolution.c depthwise.c
  finish.c gemm.c grid.c layout.c matmul.c matvec.c packing.c panel.c patches.c recurrent.c select.c
  short_lines.c stream.c)
cpu_add_isa_sources(${sources} chain.c sparse.c strips.c winograd.c winograd_1d.c)

# The same sources again, for float64.
foreach(source IN LISTS sources)
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/float64_${source})
  file(CONFIGURE OUTPUT ${wrapper} CONTENT
    "#define DENSE_FLOAT64\n#include \"providers/cpu/dense/${source}\" /* NOLINT */\n")
  cpu_add_isa_sources(${wrapper})
endforeach()
