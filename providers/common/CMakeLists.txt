add_library(portml_common STATIC
  canonical.c describe.c edit.c expression.c float_product.c formula.c hoist.c nibbles.c plan.c
  program.c shared.c step.c lower/attention.c
  lower/element_wise.c lower/fill.c lower/fold.c lower/multihead.c lower/placement.c lower/random.c
  lower/indexing.c lower/linear.c lower/lower.c lower/movement.c
  lower/power.c lower/quantize.c lower/quantized_products.c
  lower/recurrent.c lower/resample.c lower/rows.c lower/window.c
  optimize/copies.c optimize/dataflow.c optimize/fusion.c optimize/halves.c
  optimize/joins.c
  optimize/known.c optimize/layout.c optimize/optimize.c optimize/padding.c
  optimize/repeats.c optimize/siblings.c)
target_link_libraries(portml_common PUBLIC portml_base)

# The SDK's PortML::compiler. Its headers keep their folders, under one of their own.
set(sdk_headers ${CMAKE_INSTALL_INCLUDEDIR}/portml-compiler)
add_library(PortML::compiler ALIAS portml_common)
set_target_properties(portml_common PROPERTIES EXPORT_NAME compiler OUTPUT_NAME portml-compiler)
set_target_properties(portml_base PROPERTIES EXPORT_NAME compiler_base OUTPUT_NAME portml-compiler-base)
install(TARGETS portml_common portml_base EXPORT PortML
  ARCHIVE COMPONENT development INCLUDES DESTINATION ${sdk_headers})
install(FILES expression.h float_product.h formula.h plan.h program.h shared.h step.h
  DESTINATION ${sdk_headers}/providers/common COMPONENT development)
install(FILES ../../base/arena.h ../../base/memory.h ../../base/try.h ../../base/view.h
  DESTINATION ${sdk_headers}/base COMPONENT development)
