# portml_install_dependencies(NAME) installs, beside the provider NAME, the libraries that it takes
# from outside the system's folders, with their licences. The C++ runtime stays the system's, since
# drivers in the same process need that one.
function(portml_install_dependencies name)
  if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    return()
  endif()
  string(CONFIGURE [[
    file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:portml_@name@>"
      RESOLVED_DEPENDENCIES_VAR libraries
      PRE_EXCLUDE_REGEXES "^libstdc[+][+]" "^libgcc_s" POST_EXCLUDE_REGEXES "^(/usr)?/lib")
    foreach(library IN LISTS libraries)
      get_filename_component(soname "${library}" NAME)
      file(REAL_PATH "${library}" library)
      file(INSTALL "${library}" RENAME ${soname} TYPE FILE
        DESTINATION "${CMAKE_INSTALL_PREFIX}/@CMAKE_INSTALL_LIBDIR@/portml")
    endforeach()
  ]] code @ONLY)
  install(CODE "${code}" COMPONENT ${name})
  install(DIRECTORY ${PORTML_TOOLS}/${name}/licenses/ OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/portml-${name} COMPONENT ${name})
endfunction()
