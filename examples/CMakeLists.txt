add_subdirectory(digits)
if(TARGET portml_vulkan)
  add_subdirectory(vulkan)
endif()

foreach(example first_graph explicit_dispatch)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE PortML::portml)
endforeach()

if(CMAKE_CXX_COMPILER_LOADED)
  add_executable(expressions expressions.cpp)
  target_link_libraries(expressions PRIVATE PortML::portml)
endif()

# tests/python/test_sdk.py builds the providers from an installed prefix. This lets linters see one.
if(PORTML_BUILD_TESTS)
  add_library(example_primitives OBJECT providers/primitives/kernels.c providers/primitives/provider.c)
  target_compile_definitions(example_primitives PRIVATE PML_BUILDING_PROVIDER)
  target_link_libraries(example_primitives PRIVATE PortML::compiler)
endif()
