# portml_add_provider(NAME SOURCE... [STAGE_IN folder])
#
# Makes the target portml_NAME, a plugin in lib/portml, and portml_NAME_manifest, which generates
# share/portml/providers.d/NAME.json from the plugin's own table. Both lie under the project's build
# folder as they will under a prefix, and are installed as the component NAME. With STAGE_IN they
# lie under that folder instead, and are not installed.
include(GNUInstallDirs)

function(portml_add_provider name)
  cmake_parse_arguments(PARSE_ARGV 1 provider "" STAGE_IN "")
  set(prefix ${PROJECT_BINARY_DIR})
  if(provider_STAGE_IN)
    set(prefix ${provider_STAGE_IN})
  endif()
  set(target portml_${name})
  set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/portml)
  set(manifest_folder ${CMAKE_INSTALL_DATADIR}/portml/providers.d)
  set(manifest ${prefix}/${manifest_folder}/${name}.json)
  file(RELATIVE_PATH manifest_to_plugin /${manifest_folder} /${plugin_folder})
  file(MAKE_DIRECTORY ${prefix}/${manifest_folder})

  add_library(${target} MODULE ${provider_UNPARSED_ARGUMENTS})
  target_compile_definitions(${target} PRIVATE PML_BUILDING_PROVIDER)
  target_link_libraries(${target} PRIVATE PortML::abi)
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY $<1:${prefix}/${plugin_folder}>)
  add_custom_command(OUTPUT ${manifest}
    COMMAND PortML::write_manifest $<TARGET_FILE:${target}>
      ${manifest_to_plugin}/$<TARGET_FILE_NAME:${target}> ${manifest}
    DEPENDS ${target} PortML::write_manifest VERBATIM)
  add_custom_target(${target}_manifest ALL DEPENDS ${manifest})

  if(NOT provider_STAGE_IN)
    install(TARGETS ${target} LIBRARY DESTINATION ${plugin_folder} COMPONENT ${name})
    install(FILES ${manifest} DESTINATION ${manifest_folder} COMPONENT ${name})
    set_property(GLOBAL APPEND PROPERTY PORTML_PROVIDERS ${name})
  endif()
endfunction()
