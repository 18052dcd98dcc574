file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS *.kernel)
add_custom_command(OUTPUT kernel_files.c
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake kernel_files.c ${kernel_files}
  DEPENDS embed.cmake ${kernel_files} VERBATIM)

add_library(portml_gpu STATIC
  device.c lower.c provider.c recorder.c trial.c watchdog.c weights.c workspace.c kernel_files.c
  ${PORTML_PLATFORM}/presence.c
  source/accessors.c source/dialect.c source/draft.c source/emit.c source/expand.c
  source/expressions.c source/key.c source/library.c
  primitives/dynamic_quantize.c
  primitives/indexing.c primitives/lanes.c primitives/map.c primitives/normalize.c
  primitives/pieces.c primitives/recurrent.c primitives/reduce.c primitives/top_k.c
  primitives/random.c primitives/volume.c)
target_compile_definitions(portml_gpu PRIVATE PORTML_VERSION="${PROJECT_VERSION}")
target_link_libraries(portml_gpu PUBLIC portml_common)

add_subdirectory(dense)

