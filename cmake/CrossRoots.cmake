# Keeps a cross build for ${triplet} away from the host's headers and libraries.
include(${CMAKE_CURRENT_LIST_DIR}/Tools.cmake)
set(cross_prefix ${PORTML_TOOLS}/cross/${triplet})
set(CMAKE_FIND_ROOT_PATH ${cross_prefix} /usr/${triplet})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${cross_prefix}/lib/pkgconfig)
