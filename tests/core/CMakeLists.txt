if(NOT TARGET portml_cpu)
  return()
endif()

# The example providers, as libraries whose entry points are NAME_main.
set(examples ${PROJECT_SOURCE_DIR}/examples/providers)
set(accelerator_sources ${examples}/accelerator/kernels.c
  ${examples}/accelerator/program.c ${examples}/accelerator/provider.c ${examples}/accelerator/queue.c)
add_library(example_accelerator STATIC ${accelerator_sources})
add_library(example_tutorial STATIC ${examples}/tutorial/tutorial.c)
foreach(name accelerator tutorial)
  target_compile_definitions(example_${name} PRIVATE PML_BUILDING_PROVIDER pml_provider_main=${name}_main)
  target_link_libraries(example_${name} PUBLIC portml_abi Threads::Threads m)
endforeach()

add_library(core_test_support STATIC spy.c support.c)
target_link_libraries(core_test_support PUBLIC
  portml portml_base example_accelerator example_tutorial PkgConfig::CMOCKA)
add_dependencies(core_test_support portml_cpu_manifest)

foreach(name aliases cancellation contexts corners dispatch faults graphs memory objects recovery routing scale threads versions)
  portml_add_test(core_${name} SOURCES test_${name}.c LIBRARIES core_test_support)
endforeach()
portml_add_test(core_custom SOURCES test_custom.c LIBRARIES core_test_support example_sparse)
portml_add_test(core_sweep SOURCES test_sweep.c LIBRARIES core_test_support portml_conformance)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  portml_add_provider(accelerator ${accelerator_sources} STAGE_IN ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(portml_accelerator PRIVATE Threads::Threads m)

  # It finds its sibling only through its own folder.
  add_library(unruly_sibling SHARED ${examples}/tutorial/tutorial.c)
  target_compile_definitions(unruly_sibling PRIVATE PML_BUILDING_PROVIDER pml_provider_main=tutorial_main)
  target_link_libraries(unruly_sibling PUBLIC portml_abi)
  add_library(unruly_plugin MODULE unruly_plugin.c)
  target_compile_definitions(unruly_plugin PRIVATE PML_BUILDING_PROVIDER)
  target_link_libraries(unruly_plugin PRIVATE unruly_sibling)
  set_target_properties(unruly_sibling unruly_plugin PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  portml_add_test(core_fork SOURCES test_fork.c LIBRARIES core_test_support)
  portml_add_test(core_discovery SOURCES test_discovery.c LIBRARIES core_test_support)
  portml_add_test(core_unload SOURCES test_unload.c LIBRARIES ${CMAKE_DL_LIBS})
  add_dependencies(test_core_discovery portml_accelerator unruly_plugin)
  add_dependencies(test_core_unload portml_cpu_manifest)
  foreach(name discovery unload)
    target_compile_definitions(test_core_${name} PRIVATE
      SCRATCH_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
      CORE_LIBRARY="$<TARGET_FILE:portml>"
      CPU_LIBRARY="$<TARGET_FILE:portml_cpu>"
      ACCELERATOR_LIBRARY="$<TARGET_FILE:portml_accelerator>"
      UNRULY_LIBRARY="$<TARGET_FILE:unruly_plugin>"
      SIBLING_LIBRARY="$<TARGET_FILE:unruly_sibling>")
  endforeach()
endif()
if(TARGET test_core_fork AND PORTML_SANITIZERS)
  target_compile_definitions(test_core_fork PRIVATE UNDER_SANITIZER)
endif()
