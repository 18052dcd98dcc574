# scripts/setup-drivers puts headers and glslang here where the distribution's are too old.
if(NOT CMAKE_CROSSCOMPILING)
  list(PREPEND CMAKE_PREFIX_PATH $ENV{PORTML_TOOLS}/vulkan $ENV{XDG_CACHE_HOME}/portml-tools/vulkan
    $ENV{HOME}/.cache/portml-tools/vulkan)
endif()
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
find_package(glslang CONFIG QUIET)
if(NOT VULKAN_INCLUDE_DIR OR NOT glslang_FOUND)
  message(STATUS "No Vulkan provider: scripts/setup-drivers installs the headers and glslang")
  return()
endif()

set(platform $<IF:$<BOOL:${WIN32}>,windows,posix>)
portml_add_in_tree_provider(vulkan api.c commands.c compiler.c devices.c features.c hardware.c
  memory.c pipelines.c provider.c timers.c ${platform}/loader.c)
target_include_directories(portml_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
target_link_libraries(portml_vulkan PRIVATE portml_gpu glslang::SPIRV glslang::glslang
  glslang::glslang-default-resource-limits stdc++ ${CMAKE_DL_LIBS})
set_target_properties(portml_vulkan PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
