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

# A glslang that the system lacks goes beside the plugin. The C++ runtime stays the system's, which
# the drivers need.
cmake_path(IS_PREFIX PORTML_TOOLS "${glslang_DIR}" NORMALIZE bundled)
if(bundled)
  file(GLOB libraries ${PORTML_TOOLS}/vulkan/lib/lib*)
  list(FILTER libraries INCLUDE REGEX "/lib((glslang[-a-z]*|SPIRV)\\.so\\.[0-9]+|SPIRV-Tools(-opt)?\\.so)$")
  set(folder ${CMAKE_INSTALL_LIBDIR}/portml)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME soname)
    configure_file(${library} ${PROJECT_BINARY_DIR}/${folder}/${soname} COPYONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${soname} DESTINATION ${folder} COMPONENT vulkan)
  endforeach()
  install(DIRECTORY ${PORTML_TOOLS}/vulkan/licenses/
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/portml-vulkan COMPONENT vulkan)
else()
  set_target_properties(portml_vulkan PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
