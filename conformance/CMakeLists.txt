# The kit is linked into the command. It uses the public API only.
add_library(portml_conformance STATIC
  case.c claims.c content.c fields.c inert_device.c saved_case_read.c saved_case_write.c
  try_claim.c wiring.c
  cases/attention.c reference/attention.c
  cases/quantized.c cases/quantized_models.c cases/quantized_recipes.c reference/quantized.c
  cases/multihead.c cases/placement.c reference/multihead.c reference/placement.c
  reference/random.c reference/regions.c
  cases/aliases.c check/aliased.c
  cases/contracts_process.c cases/contracts_queue.c cases/contracts_state.c cases/scripts.c
  cases/fitting.c cases/sizes.c check/opening.c runner/coverage.c runner/rules.c
  cases/catalog.c cases/compose.c cases/contracts.c cases/draft.c cases/element_wise.c
  cases/faults.c cases/graphs.c cases/kernels.c cases/large.c cases/layouts.c cases/matrices.c
  cases/movement.c cases/patterns.c cases/recipes.c cases/rows.c cases/spatial.c
  check/bench.c check/compare.c check/execution.c check/expectation.c check/guarded.c
  reference/activation.c reference/array.c reference/element_wise.c reference/indexing.c
  reference/integer.c reference/movement.c reference/normalization.c reference/number.c
  reference/pooling.c reference/products.c reference/recurrent.c reference/reduction.c
  reference/reference.c reference/resampling.c
  runner/crew.c runner/filter.c runner/report_json.c runner/report_markup.c runner/run.c
  runner/trial.c runner/worker.c runner/${PORTML_PLATFORM}/process.c)
# A case's data must be the same on every processor.
target_compile_options(portml_conformance PRIVATE -ffp-contract=off)
target_link_libraries(portml_conformance PUBLIC portml portml_base PRIVATE PkgConfig::CJSON)
