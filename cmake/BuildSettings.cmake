# Options, compiler flags and the layout of the build folder, which mirrors an installed prefix.

option(PORTML_BUILD_TESTS "Build the tests" OFF)
option(PORTML_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
set(PORTML_SANITIZERS "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Libraries, relative to the prefix")
include(GNUInstallDirs)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A path that installing rewrites is padded with empty entries, which mean the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})

# The name of the subfolders that hold the operating system's calls.
set(PORTML_PLATFORM posix)
if(WIN32)
  set(PORTML_PLATFORM windows)
  add_compile_definitions(WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
  add_link_options(-static) # the compiler's runtime and threads, so that there is no DLL to ship
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wundef -ffunction-sections -fdata-sections
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wno-missing-field-initializers>")
add_link_options(LINKER:--gc-sections)
if(PORTML_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(PORTML_SANITIZERS)
  add_compile_definitions(PORTML_SANITIZED)
  add_compile_options(-fsanitize=${PORTML_SANITIZERS} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PORTML_SANITIZERS})
else()
  add_link_options(LINKER:--no-undefined)
endif()
