# What makes an installed prefix usable and movable, and the packages made from it.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/PortML)
write_basic_package_version_file(PortMLConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT PortML NAMESPACE PortML:: FILE PortMLTargets.cmake
  DESTINATION ${package_folder} COMPONENT development)
install(FILES cmake/PortMLConfig.cmake cmake/PortMLProvider.cmake
    ${PROJECT_BINARY_DIR}/PortMLConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT development)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/portml RENAME copyright
  COMPONENT runtime)

function(portml_install_pkgconfig library requires description)
  set(folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pkgconfig_to_prefix /${folder} /)
  string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
  configure_file(cmake/library.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${folder} COMPONENT development)
endfunction()
portml_install_pkgconfig(portml "" "${PROJECT_DESCRIPTION}")
if(TARGET portml_onnx)
  portml_install_pkgconfig(portml-onnx portml "ONNX models as PortML graphs")
endif()

# The packages are portml, portml-dev, and portml-NAME for each provider and plugin.
set(CPACK_PACKAGE_NAME portml)
set(CPACK_PACKAGE_VENDOR "The PortML project")
set(CPACK_PACKAGE_CONTACT "The PortML project" CACHE STRING "The maintainer that packages name")
set(CPACK_PACKAGE_DESCRIPTION "Operators, graphs and binding tables, run by plugins.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME portml)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS portml-cpu)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME portml-dev)
# These two open their API's loader at run time, which leaves no trace for dpkg-shlibdeps.
set(CPACK_DEBIAN_VULKAN_PACKAGE_DEPENDS libvulkan1)
set(CPACK_DEBIAN_OPENCL_PACKAGE_DEPENDS "ocl-icd-libopencl1 | libopencl1")

get_property(additions GLOBAL PROPERTY PORTML_PROVIDERS)
list(APPEND additions development)
if(TARGET portml_onnxruntime)
  list(APPEND additions onnxruntime)
endif()
set(CPACK_COMPONENTS_ALL runtime ${additions})
include(CPack)

cpack_add_component(runtime DESCRIPTION "The libraries and the portml command.")
foreach(component IN LISTS additions)
  cpack_add_component(${component} DEPENDS runtime DESCRIPTION "PortML's ${component} files.")
endforeach()
