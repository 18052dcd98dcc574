# The parts of the project that a build can do without.

set(PORTML_SKIP "" CACHE STRING "Folders to leave out, such as providers/d3d12;examples;tests/cpu")
option(PORTML_REQUIRE_ALL "Fail where a part would be left out for lack of a dependency" OFF)

# Adds the subfolders that PORTML_SKIP does not name.
function(portml_add_parts)
  foreach(folder IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    if(NOT name IN_LIST PORTML_SKIP)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# Reports that the current folder's part cannot be built. The caller then returns.
function(portml_leave_out what reason)
  if(PORTML_REQUIRE_ALL)
    message(SEND_ERROR "Cannot build ${what}: ${reason}")
  else()
    message(NOTICE "Building without ${what}: ${reason}")
  endif()
endfunction()
