cpu_add_isa_sources(depthwise.c epilogue.c finish.c packing.c patches.c plan.c pool.c product.c
  select.c)
cpu_add_feature_sources(FEATURES plain dot SOURCES lines.c tiles.c)
cpu_add_feature_sources(FEATURES amx SOURCES amx.c)
