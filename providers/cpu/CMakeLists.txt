# The pool stands alone so that tests can link it.
add_library(portml_cpu_pool STATIC pool.c ${PORTML_PLATFORM}/machine.c)
target_link_libraries(portml_cpu_pool PUBLIC portml_base)

portml_add_provider(cpu axes.c device.c executable.c provider.c schedule.c terms.c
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

function(cpu_add_build target isa)
  add_library(${target} OBJECT)
  target_compile_options(${target} PRIVATE ${${isa}_flags} ${ARGN} -fno-math-errno -fopenmp-simd
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
  target_compile_definitions(${target} PRIVATE CPU_ISA=${isa})
  target_link_libraries(${target} PRIVATE portml_base)
  target_link_libraries(portml_cpu PRIVATE ${target})
endfunction()
foreach(isa IN LISTS isas)
  cpu_add_build(portml_cpu_${isa} ${isa})
endforeach()

# The features that each instruction set may have, as feature.h lists them.
set(avx512_dot_flags -mavx512vnni -DCPU_FEATURE_DOT)
set(avx512_bf16_flags ${avx512_dot_flags} -mavx512bf16 -DCPU_FEATURE_BF16)
set(avx512_amx_flags ${avx512_bf16_flags} -mamx-tile -mamx-int8 -mamx-bf16 -DCPU_FEATURE_AMX)
set(avx2_dot_flags -mavxvnni -DCPU_FEATURE_DOT)
set(baseline_amx_flags -DCPU_FEATURE_AMX)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(baseline_dot_flags -march=armv8.2-a+dotprod -DCPU_FEATURE_DOT)
endif()

# Compiles SOURCES once for each of FEATURES that an instruction set may have.
function(cpu_add_feature_sources)
  cmake_parse_arguments(ARG "" "" "FEATURES;SOURCES" ${ARGN})
  foreach(isa IN LISTS isas)
    foreach(feature IN LISTS ARG_FEATURES)
      if(feature STREQUAL "plain" OR DEFINED ${isa}_${feature}_flags)
        set(target portml_cpu_${isa}_${feature})
        if(NOT TARGET ${target})
          cpu_add_build(${target} ${isa} ${${isa}_${feature}_flags} -DCPU_FEATURE=${feature})
        endif()
        target_sources(${target} PRIVATE ${ARG_SOURCES})
      endif()
    endforeach()
  endforeach()
endfunction()

# Compiles sources once for each instruction set.
function(cpu_add_isa_sources)
  foreach(isa IN LISTS isas)
    target_sources(portml_cpu_${isa} PRIVATE ${ARGN})
  endforeach()
endfunction()

cpu_add_isa_sources(epilogue.c expression.c tile.c
  stages/bytes.c stages/compile.c stages/conversions.c stages/operations.c stages/transfers.c
  kernels/fold.c kernels/indexed.c kernels/map.c kernels/normalize.c kernels/range.c
  kernels/reduce.c kernels/resample.c kernels/roi_pool.c kernels/scan.c kernels/select.c
  kernels/top_k.c kernels/col2im.c kernels/random.c kernels/roi_align.c kernels/window.c)
add_subdirectory(bfloat16)
add_subdirectory(blockwise)
add_subdirectory(dense)
add_subdirectory(integer)

# Interleaves the long chains that a chunk's vectors each go through, which GCC leaves one after the
# other.
set_source_files_properties(stages/operations.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
