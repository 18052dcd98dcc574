find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(portml_base STATIC
  arena.c corner.c data_type.c disk_cache.c file.c fork.c half.c hash.c lookup.c memory.c
  offset_heap.c text.c view.c
  ${PORTML_PLATFORM}/file.c ${PORTML_PLATFORM}/file_contents.c ${PORTML_PLATFORM}/path.c
  ${PORTML_PLATFORM}/system.c)
target_include_directories(portml_base PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(portml_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(portml_base PUBLIC portml_abi m
  $<BUILD_INTERFACE:Threads::Threads> $<INSTALL_INTERFACE:pthread>)
if(WIN32)
  target_sources(portml_base PRIVATE windows/native.c)
endif()
