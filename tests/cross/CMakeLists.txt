# What test_windows.py needs beside the product.
if(NOT WIN32)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(unelevated unelevated.c)
target_link_options(unelevated PRIVATE -municode)

add_executable(processor_groups processor_groups.c)
target_link_libraries(processor_groups PRIVATE portml_base)

add_library(unruly_sibling SHARED ${PROJECT_SOURCE_DIR}/examples/providers/tutorial/tutorial.c)
target_compile_definitions(unruly_sibling
  PUBLIC PML_BUILDING_PROVIDER PRIVATE pml_provider_main=tutorial_main)
target_link_libraries(unruly_sibling PUBLIC portml_abi)
add_library(unruly_plugin MODULE ../core/unruly_plugin.c)
target_link_libraries(unruly_plugin PRIVATE unruly_sibling)
