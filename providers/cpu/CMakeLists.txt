# The pool stands alone so that tests can link it.
add_library(portml_cpu_pool STATIC pool.c ${PORTML_PLATFORM}/machine.c)
target_link_libraries(portml_cpu_pool PUBLIC portml_base)

portml_add_provider(cpu axes.c device.c executable.c provider.c
  rewrite/pools.c rewrite/rewrite.c rewrite/rows.c rewrite/tables.c)
target_compile_definitions(portml_cpu PRIVATE PORTML_VERSION="${PROJECT_VERSION}")
target_link_libraries(portml_cpu PRIVATE portml_common portml_cpu_pool)

option(PORTML_CPU_BASELINE_ONLY "Leave out the AVX2 and AVX-512 kernels, for a quick build" OFF)
set(isas baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT PORTML_CPU_BASELINE_ONLY)
  target_compile_definitions(portml_cpu PRIVATE CPU_WIDE_ISAS)
  list(APPEND isas avx2 avx512)
  set(wide_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mtune=skylake-avx512)
  if(MINGW)
    # GCC spills wide vectors with aligned moves, to a stack that Windows aligns to 16 bytes only.
    list(APPEND wide_flags -Wa,-muse-unaligned-vector-move)
  endif()
  set(avx2_flags ${wide_flags} -DCPU_VECTOR_AVX2)
  set(avx512_flags ${wide_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
    -mprefer-vector-width=512 -DCPU_VECTOR_AVX512)
endif()
foreach(isa IN LISTS isas)
  add_library(portml_cpu_${isa} OBJECT)
  target_compile_options(portml_cpu_${isa} PRIVATE ${${isa}_flags} -fno-math-errno -fopenmp-simd
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
  target_compile_definitions(portml_cpu_${isa} PRIVATE CPU_ISA=${isa})
  target_link_libraries(portml_cpu_${isa} PRIVATE portml_base)
  target_link_libraries(portml_cpu PRIVATE portml_cpu_${isa})
endforeach()

# Compiles sources once for each instruction set.
function(cpu_add_isa_sources)
  foreach(isa IN LISTS isas)
    target_sources(portml_cpu_${isa} PRIVATE ${ARGN})
  endforeach()
endfunction()

cpu_add_isa_sources(epilogue.c expression.c tile.c
  stages/compile.c stages/conversions.c stages/operations.c stages/transfers.c
  kernels/fold.c kernels/indexed.c kernels/map.c kernels/normalize.c kernels/reduce.c
  kernels/resample.c kernels/roi_pool.c kernels/scan.c kernels/select.c kernels/top_k.c
  kernels/window.c)
add_subdirectory(dense)

# Interleaves the long chains that a chunk's vectors each go through, which GCC leaves one after the
# other.
set_source_files_properties(stages/operations.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
