pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)

# portml_add_test(NAME SOURCES file... [LIBRARIES target...]) makes the cmocka program test_NAME.
# It sees the providers of this build, and no others.
function(portml_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${test_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${test_LIBRARIES} portml_base PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "PORTML_PROVIDER_PATH=${PROJECT_BINARY_DIR}/share/portml/providers.d;PORTML_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")
endfunction()

portml_add_parts(
  base
  cli
  common
  conformance
  core
  cpp
  cpu
  cpu_dense
  fuzz
  gpu_dense
  graph
  interop
  onnx
  operators
  stand_ins)
