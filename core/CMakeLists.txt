add_library(portml SHARED
  abi_layout.c adapter.c adapter_choice.c blob.c buffer.c constant.c device.c graph_check.c json_parse.c object.c
  inheritance.c saved.c status.c storage.c
  compile/alias.c compile/analyze.c compile/compile.c compile/cost.c compile/fold.c compile/islands.c
  compile/partition.c compile/report.c
  compile/route.c compile/schedule.c compile/setbacks.c compile/strictness.c
  compose/attention.c compose/compose.c compose/followers.c compose/gelu.c compose/match.c
  compose/normalization.c compose/pieces.c compose/rewriter.c compose/weights.c
  execute/binding_table.c execute/command_list.c execute/dispatchable.c execute/initializer.c
  execute/run_context.c execute/session.c execute/session_run.c execute/worklist.c
  loader/abi_level.c loader/host.c loader/instance.c loader/manifest.c loader/plugin.c loader/probe.c loader/search.c
  ${PORTML_PLATFORM}/child.c ${PORTML_PLATFORM}/platform.c)
add_library(PortML::portml ALIAS portml)
add_subdirectory(operators)
add_subdirectory(graph)
file(RELATIVE_PATH library_to_data ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_DATADIR})
target_compile_definitions(portml PRIVATE PML_BUILDING_CORE
  PORTML_LIBRARY_TO_DATA="${library_to_data}")
target_link_libraries(portml PUBLIC portml_abi PRIVATE portml_base PkgConfig::CJSON ${CMAKE_DL_LIBS})
set_target_properties(portml PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(WIN32)
  add_executable(portml-probe windows/probe_program.c)
  target_link_libraries(portml-probe PRIVATE portml portml_base)
  target_link_options(portml-probe PRIVATE -municode)
  install(TARGETS portml-probe RUNTIME COMPONENT runtime)
else()
  target_link_options(portml PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(portml PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

add_executable(portml_write_manifest tools/write_manifest.c)
add_executable(PortML::write_manifest ALIAS portml_write_manifest)
set_target_properties(portml_write_manifest PROPERTIES EXPORT_NAME write_manifest)
target_link_libraries(portml_write_manifest PRIVATE portml portml_base)
install(TARGETS portml_write_manifest EXPORT PortML RUNTIME COMPONENT development)

install(TARGETS portml EXPORT PortML
  RUNTIME COMPONENT runtime
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
