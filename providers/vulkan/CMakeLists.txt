# scripts/setup-drivers puts headers and glslang here where the distribution's are too old.
if(NOT CMAKE_CROSSCOMPILING)
  list(PREPEND CMAKE_PREFIX_PATH ${PORTML_TOOLS}/vulkan)
endif()
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
find_package(glslang CONFIG QUIET)
if(NOT VULKAN_INCLUDE_DIR OR NOT glslang_FOUND)
  portml_leave_out("the Vulkan provider" "scripts/setup-drivers installs the headers and glslang")
  return()
endif()

portml_add_provider(vulkan api.c commands.c compiler.c devices.c features.c hardware.c
  memory.c pipelines.c provider.c timers.c ${PORTML_PLATFORM}/loader.c)
target_include_directories(portml_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
target_link_libraries(portml_vulkan PRIVATE portml_gpu glslang::SPIRV glslang::glslang
  glslang::glslang-default-resource-limits stdc++ ${CMAKE_DL_LIBS})
portml_install_dependencies(vulkan)
