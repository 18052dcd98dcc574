add_library(portml_abi INTERFACE)
add_library(PortML::abi ALIAS portml_abi)
set_target_properties(portml_abi PROPERTIES EXPORT_NAME abi)
target_include_directories(portml_abi INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

install(TARGETS portml_abi EXPORT PortML)
install(DIRECTORY include/portml TYPE INCLUDE COMPONENT development)
install(FILES manifest.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/portml COMPONENT development)
