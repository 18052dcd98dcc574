cpu_add_isa_sources(floats.c packing.c product.c rows.c table.c)
cpu_add_feature_sources(FEATURES plain dot SOURCES bytes.c)
cpu_add_feature_sources(FEATURES amx SOURCES amx.c)
