add_executable(bench_core core.c)
target_link_libraries(bench_core PRIVATE portml portml_base)
add_executable(bench_read_memory read_memory.c)
target_link_libraries(bench_read_memory PRIVATE portml_base)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(hide_avx512 MODULE hide_avx512.c)
  set_target_properties(hide_avx512 PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
