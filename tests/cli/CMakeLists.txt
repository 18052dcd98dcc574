add_library(skewed_provider MODULE skewed_provider.c)
target_compile_definitions(skewed_provider PRIVATE PML_BUILDING_PROVIDER)
target_link_libraries(skewed_provider PRIVATE portml_base)
set_target_properties(skewed_provider PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

add_library(example_sparse STATIC ${PROJECT_SOURCE_DIR}/examples/providers/sparse/sparse.c)
target_compile_definitions(example_sparse PRIVATE PML_BUILDING_PROVIDER pml_provider_main=sparse_main)
target_link_libraries(example_sparse PUBLIC portml_abi)
portml_add_provider(watched watched_provider.c STAGE_IN ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(portml_watched PRIVATE example_sparse portml_base)
