# The "sanitize" preset makes the programs fuzz_NAME, which scripts/fuzz runs. Other builds only compile
# the targets, so that they are linted and keep building.
if(NOT TARGET portml_conformance OR NOT TARGET portml_onnx OR WIN32)
  return()
endif()

# The kernels are left without coverage, which would slow them and teach the fuzzer little.
if(PORTML_SANITIZERS MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  set(fuzzing ON)
  foreach(target portml portml_base portml_common portml_cpu portml_onnx portml_onnx_files portml_onnx_mapping)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()

add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC portml_conformance portml_onnx PkgConfig::CJSON)

add_executable(fuzz_write_seeds write_seeds.c)
target_link_libraries(fuzz_write_seeds PRIVATE fuzz_support)
add_custom_target(fuzzers DEPENDS fuzz_write_seeds portml_cpu_manifest)

# add_fuzzer(NAME [SOURCE...]) with the product's sources that no library holds.
function(add_fuzzer name)
  if(fuzzing)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
    add_executable(fuzz_${name} ${name}.c ${ARGN})
    target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  else()
    add_library(fuzz_${name} OBJECT ${name}.c)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endfunction()

add_fuzzer(desc)
add_fuzzer(graph)
add_fuzzer(manifest)
add_fuzzer(npy frontends/cli/npy.c frontends/cli/tensor.c frontends/cli/cli.c frontends/cli/arguments.c)
add_fuzzer(onnx)
add_fuzzer(saved_case conformance/saved_case_read.c)
add_fuzzer(tuning providers/gpu/dense/tuning_file.c providers/gpu/dense/gemm_choice.c)
