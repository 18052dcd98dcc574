# portml_add_in_tree_provider(NAME SOURCE...) makes the target portml_NAME: a plugin in lib/portml,
# and its manifest, generated from the plugin's own table, in share/portml/providers.d.
function(portml_add_in_tree_provider name)
  set(target portml_${name})
  set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/portml)
  set(manifest_folder ${CMAKE_INSTALL_DATADIR}/portml/providers.d)
  set(manifest ${PROJECT_BINARY_DIR}/${manifest_folder}/${name}.json)
  file(RELATIVE_PATH manifest_to_plugin /${manifest_folder} /${plugin_folder})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${manifest_folder})

  add_library(${target} MODULE ${ARGN})
  target_compile_definitions(${target} PRIVATE PML_BUILDING_PROVIDER)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${plugin_folder})
  add_custom_command(OUTPUT ${manifest}
    COMMAND portml_write_manifest $<TARGET_FILE:${target}>
      ${manifest_to_plugin}/$<TARGET_FILE_NAME:${target}> ${manifest}
    DEPENDS ${target} portml_write_manifest VERBATIM)
  add_custom_target(${target}_manifest ALL DEPENDS ${manifest})

  install(TARGETS ${target} LIBRARY DESTINATION ${plugin_folder} COMPONENT ${name})
  install(FILES ${manifest} DESTINATION ${manifest_folder} COMPONENT ${name})
endfunction()
